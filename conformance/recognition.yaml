# What `otolith check` needs to know, and a registry does not say.

# A span follows the first of these conventions of which it has an attribute, if it is of that kind.
spans:
  - any_of: [db.system.name, db.query.text, db.operation.name, db.collection.name, db.namespace]
    client: span.db.client
  - any_of: [rpc.system.name, rpc.method]
    client: span.rpc.call.client
    server: span.rpc.call.server
  - any_of: [http.request.method, http.response.status_code, http.route]
    client: span.http.client
    server: span.http.server

# The conventions have names under these words, but so do applications. Unknown names here are private.
shared_namespaces:
  [app, artifact, client, cpu, destination, device, disk, error, file, log, profile, session, source, test, user]
