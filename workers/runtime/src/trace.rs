//! Logs on stderr, and one OpenTelemetry trace for each item. Events and messages carry it between processes.

use std::collections::HashMap;

use anyhow::Result;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{EnvFilter, FilterExt, Targets};
use tracing_subscriber::prelude::*;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
/// Every variable that this module reads. None is a secret.
pub const VARIABLES: &[&str] = &[ENDPOINT, "OTEL_METRIC_EXPORT_INTERVAL", "ROOST_LOG", "ROOST_LOG_FORMAT"];

pub fn has_collector() -> bool {
    std::env::var(ENDPOINT).is_ok_and(|endpoint| !endpoint.is_empty())
}

/// Spans get their ids whether or not a collector is set, so that the log always links an item's events.
/// Returns what sends the last of them.
pub(crate) fn start(service: &str) -> Result<impl FnOnce()> {
    let resource = Resource::builder().with_service_name(service.to_owned()).build();
    // A warning quotes other services, which may quote a customer. So it stays in the local log.
    let mut traces = SdkTracerProvider::builder().with_resource(resource.clone()).with_max_events_per_span(0);
    let mut metrics = SdkMeterProvider::builder().with_resource(resource);
    if has_collector() {
        traces = traces.with_batch_exporter(opentelemetry_otlp::SpanExporter::builder().with_http().build()?);
        metrics = metrics.with_periodic_exporter(opentelemetry_otlp::MetricExporter::builder().with_http().build()?);
    }
    let (traces, metrics) = (traces.build(), metrics.build());
    opentelemetry::global::set_meter_provider(metrics.clone());

    let spans = tracing_opentelemetry::layer().with_tracer(traces.tracer("nightroost")).with_context_activation(false);
    let spans = spans.with_location(false).with_threads(false).with_tracked_inactivity(false);
    let wanted = EnvFilter::try_from_env("ROOST_LOG").unwrap_or_else(|_| "error,roost=info".into());
    // When asked for more, libraries print passwords, headers and whole mails.
    let harmless = Targets::new().with_default(Level::WARN).with_target("roost", Level::TRACE);
    let log = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(false);
    let log = if is_json() { log.json().flatten_event(true).with_span_list(false).boxed() } else { log.boxed() };
    tracing_subscriber::registry()
        .with(spans.with_filter(Targets::new().with_target("roost", Level::INFO)))
        .with(log.with_filter(wanted.and(harmless)))
        .init();
    Ok(move || drop((traces.shutdown(), metrics.shutdown())))
}

pub fn is_json() -> bool {
    std::env::var("ROOST_LOG_FORMAT").is_ok_and(|format| format.trim().eq_ignore_ascii_case("json"))
}

/// The current span, as a W3C `traceparent`.
pub fn current() -> String {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    carrier.remove("traceparent").unwrap_or_default()
}

/// Makes `span`, which must not have been entered, a child of `traceparent`.
pub fn continuing(traceparent: &str, span: Span) -> Span {
    let carrier = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    span
}
