//! An app on the real OpenTelemetry SDK, instrumented with the attribute names of some years ago.

use std::net::SocketAddr;

use anyhow::Result;
use opentelemetry::KeyValue;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry::trace::{SpanKind, TraceContextExt, Tracer, TracerProvider};
use opentelemetry_otlp::{LogExporter, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};

/// The address of the `checkout` pod in the snapshot. Nothing connects to it.
const POD_IP: &str = "10.244.1.17";

pub async fn serve_one_request(collector: SocketAddr) -> Result<()> {
    let endpoint = format!("http://{collector}");
    let resource = Resource::builder_empty()
        .with_service_name("checkout")
        .with_attributes([
            KeyValue::new("k8s.pod.ip", POD_IP),
            KeyValue::new("deployment.environment", "production"),
        ])
        .build();
    let traces = SdkTracerProvider::builder()
        .with_batch_exporter(SpanExporter::builder().with_tonic().with_endpoint(&endpoint).build()?)
        .with_sampler(Sampler::AlwaysOn)
        .with_resource(resource.clone())
        .build();
    let logs = SdkLoggerProvider::builder()
        .with_batch_exporter(LogExporter::builder().with_tonic().with_endpoint(&endpoint).build()?)
        .with_resource(resource)
        .build();

    place_order(&traces.tracer("shop"), &logs.logger("shop"));

    // Shutting down flushes, and blocks while it does.
    Ok(tokio::task::spawn_blocking(move || traces.shutdown().and(logs.shutdown())).await??)
}

fn place_order(tracer: &impl Tracer<Span: Send + Sync + 'static>, logger: &impl Logger) {
    let request = tracer.span_builder("POST /orders").with_kind(SpanKind::Server).with_attributes([
        KeyValue::new("http.method", "POST"),
        KeyValue::new("http.route", "/orders"),
        KeyValue::new("http.status_code", 201),
    ]);
    let _in_request = opentelemetry::Context::current_with_span(request.start(tracer)).attach();

    let query = tracer.span_builder("INSERT orders").with_kind(SpanKind::Client).with_attributes([
        KeyValue::new("db.name", "shop"),
        KeyValue::new("db.statement", "INSERT INTO orders VALUES (?, ?)"),
    ]);
    drop(query.start(tracer));

    let mut record = logger.create_log_record();
    record.set_severity_number(Severity::Info);
    record.set_body("order placed".into());
    record.add_attribute("code.filepath", "orders.rs");
    logger.emit(record);
}
