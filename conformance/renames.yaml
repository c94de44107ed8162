# Stable attribute names of the OpenTelemetry semantic conventions 1.44, each with its legacy names.
# Where a record has several names of one line, the leftmost wins.
#
# Only renames that keep the value, whatever the kind of span, belong here.

client.address: [http.client_ip]
code.column.number: [code.column]
code.file.path: [code.filepath]
code.line.number: [code.lineno]
db.collection.name: [db.sql.table, db.mongodb.collection, db.cassandra.table, db.cosmosdb.container]
db.namespace: [db.name, db.elasticsearch.cluster.name]
db.operation.name: [db.operation]
db.query.text: [db.statement]
deployment.environment.name: [deployment.environment]
http.request.method: [http.method]
http.request.resend_count: [http.resend_count]
http.response.status_code: [http.status_code]
network.local.address: [net.sock.host.addr, net.host.ip]
network.local.port: [net.sock.host.port]
network.peer.address: [net.sock.peer.addr, net.peer.ip]
network.peer.port: [net.sock.peer.port]
network.protocol.name: [net.protocol.name, net.app.protocol.name, messaging.protocol]
otel.scope.name: [otel.library.name]
otel.scope.version: [otel.library.version]
server.address: [tls.client.server_name]
telemetry.distro.version: [telemetry.auto.version]
url.full: [http.url]
url.scheme: [http.scheme]
user_agent.original: [http.user_agent, browser.user_agent]
