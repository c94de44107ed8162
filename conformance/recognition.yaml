# What `otolith check` needs to know, and a registry does not say.

# A span follows the first of these that has a convention for its kind, and of which it has an attribute.
# With `schemes`, the value must be one of them, or a URL that has one.
spans:
  - any_of: [db.system.name, db.query.text, db.operation.name, db.collection.name, db.namespace]
    client: span.db.client
  - any_of: [rpc.system.name, rpc.method]
    client: span.rpc.call.client
    server: span.rpc.call.server
  - any_of: [http.request.method, http.response.status_code, http.route]
    client: span.http.client
    server: span.http.server
  - any_of: [url.full]
    schemes: [http, https]
    client: span.http.client
  - any_of: [url.scheme]
    schemes: [http, https]
    server: span.http.server

# Attributes of release 1.45 that no rule renames to, because the old name does not tell which is meant.
newer_attributes:
  - client.service.name
  - client.service.namespace
  - server.service.name
  - server.service.namespace
  - rpc.response.header.*
  - rpc.response.trailer.*

# The conventions have names under these words, but so do applications. Unknown names here are private.
shared_namespaces:
  [app, artifact, client, cpu, destination, device, disk, error, file, log, profile, session, source, test, user]
