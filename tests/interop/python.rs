//! The OpenTelemetry SDK for Python.

use super::collector::to_backend;
use crate::support::backend::Backend;
use crate::support::otolith::{Otolith, relay};
use crate::support::peers;
use crate::support::process::Process;
use crate::support::telemetry::{map_of, texts};

#[tokio::test]
#[ignore = "needs the Python SDK"]
async fn the_python_sdk_is_enriched_and_renamed() {
    let snapshot =
        concat!("service.kubernetes.snapshot=", env!("CARGO_MANIFEST_DIR"), "/examples/cluster.yaml");
    for (transport, compression) in
        [("grpc", None), ("grpc", Some("gzip")), ("http", None), ("http", Some("gzip"))]
    {
        let backend = Backend::start().await;
        let mut otolith = Otolith::start(
            &relay("{k8s_attributes: , semconv: , batch: }", &to_backend(&backend)),
            &[snapshot],
        )
        .await;
        let mut app = Process::spawn(
            peers::command("python", "python")
                .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/sdk_app.py"), transport])
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", otolith.address(transport).await))
                .env("OTEL_RESOURCE_ATTRIBUTES", "k8s.pod.ip=10.244.1.17")
                .envs(compression.map(|name| ("OTEL_EXPORTER_OTLP_COMPRESSION", name))),
        );
        assert_eq!((app.exit().await, &*app.output()), (Some(0), ""), "the SDK complained");
        assert_eq!(otolith.terminate().await, Some(0));

        let mut exports = backend.accepted();
        assert_eq!(exports.len(), 3, "{transport}");
        for export in &mut exports {
            assert_eq!(export.resource()["k8s.deployment.name"], "checkout");
            let renamed =
                map_of(&[("http.request.method", "GET"), ("http.response.status_code", "IntValue(200)")]);
            assert_eq!(texts(export.record_attributes_mut()[0]), renamed, "{transport}");
        }
    }
}
