//! Requests that are traced with `tracing-opentelemetry` and the OpenTelemetry SDK.
//!
//! As each span ends, it is printed as the SDK would export it: `span NAME TRACE SPAN [PROFILE]...`,
//! with each value of its attribute `pyroscope.profile.id`.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry::trace::{
    SpanContext, TraceContextExt, TraceFlags, TraceState, Tracer, TracerProvider,
};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};
use pilotlight::labels::{self, FutureExt};
use tracing::{Instrument, Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::work::{burners, fact, profiled, thread_cpu};

crate::scenarios![traced_requests, many_traces];

burners!(for_fresh, for_continued, for_unsampled, for_by_hand, for_one_of_many, for_nobody);

/// How often a task went on after an await on another thread.
static MOVES: AtomicU32 = AtomicU32::new(0);

#[derive(Debug)]
struct Printer;

impl SpanExporter for Printer {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        for SpanData { name, span_context: ids, attributes, .. } in spans {
            let marks = attributes.iter().filter(|it| it.key.as_str() == "pyroscope.profile.id");
            let marks: String = marks.map(|mark| format!(" {}", mark.value)).collect();
            println!("span {name} {} {}{marks}", ids.trace_id(), ids.span_id());
        }
        Ok(())
    }
}

fn with_tracing(work: impl FnOnce(SdkTracer)) {
    let provider = SdkTracerProvider::builder().with_simple_exporter(Printer).build();
    tracing_subscriber::registry()
        .with(tracing_opentelemetry::layer().with_tracer(provider.tracer("host")))
        .with(labels::tracing::Layer::new().fields(["tenant"]).link_spans())
        .init();
    profiled(|_| work(provider.tracer("host")));
}

/// Makes `span` continue a caller's trace. Its id begins with zeros, which must not be lost.
fn called(span: Span, flags: TraceFlags) -> Span {
    let trace = 0xca11_0000_0000_0000_0000 + u128::from(flags.to_u8());
    let caller = SpanContext::new(trace.into(), 7.into(), flags, true, TraceState::NONE);
    span.set_parent(Context::new().with_remote_span_context(caller)).unwrap();
    span
}

/// Works in turns, with an await after each. Returns the CPU time.
async fn turns(work: fn(f64), count: u32) -> f64 {
    let mut used = 0.0;
    for _ in 0..count {
        let (worker, before) = (thread::current().id(), thread_cpu());
        work(0.025);
        used += thread_cpu() - before;
        tokio::time::sleep(Duration::from_millis(1)).await;
        MOVES.fetch_add((thread::current().id() != worker).into(), Relaxed);
    }
    used
}

/// Works in its own span, in a child, in another task and in the blocking pool.
async fn request(name: &str, work: fn(f64), count: u32) {
    let task = tokio::spawn(turns(work, count).instrument(info_span!("task")));
    let used = turns(work, count).await + turns(work, count).instrument(info_span!("child")).await;
    let (pooled, runtime) = (info_span!("pooled"), tokio::runtime::Handle::current());
    let pooled = move || pooled.in_scope(|| runtime.block_on(turns(work, count)));
    fact(name, used + tokio::task::spawn_blocking(pooled).await.unwrap() + task.await.unwrap());
}

fn traced_requests() {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(3).thread_keep_alive(Duration::from_secs(600));
    let runtime = runtime.enable_time().build().unwrap();
    // A thread that starts after the agent is not sampled at first, so fill the pool now.
    static POOL: Barrier = Barrier::new(3);
    (0..2).for_each(|_| drop(runtime.spawn_blocking(|| POOL.wait())));
    POOL.wait();
    with_tracing(|tracer| {
        let fresh = request("fresh", for_fresh, 6).instrument(info_span!("fresh", tenant = "acme"));
        // A span that outlives its requests, which belong to their callers' traces.
        let connection = async {
            let continued = called(info_span!("continued"), TraceFlags::SAMPLED);
            request("continued", for_continued, 3).instrument(continued).await;
            let unsampled = called(info_span!("unsampled"), TraceFlags::default());
            tokio::spawn(request("unsampled", for_unsampled, 1).instrument(unsampled))
                .await
                .unwrap();
        };
        let context = Context::new().with_span(tracer.start("by_hand"));
        let by_hand = async { fact("by_hand", turns(for_by_hand, 8).await) };
        let tasks = [
            runtime.spawn(fresh),
            runtime.spawn(connection.instrument(info_span!("connection"))),
            runtime.spawn(by_hand.with_labels(labels::opentelemetry_0_33::link(&context))),
            runtime.spawn(async { fact("nobody", turns(for_nobody, 8).await) }),
        ];
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
        // Waits for the tasks to be dropped, which ends their spans.
        drop(runtime);
    });
    fact("moves", MOVES.load(Relaxed));
}

/// More traces are open at once than there can be sets of labels.
fn many_traces() {
    with_tracing(|_| {
        let open = |number: usize| {
            let span = info_span!("one_of_many", tenant = ["acme", "initech"][number % 2]);
            span.in_scope(|| for_one_of_many(0.00005));
            span
        };
        let spans: Vec<_> = (0..20_000).map(open).collect();
        labels::scope([("tenant", "newcomer")], || for_nobody(0.1));
        drop(spans);
    });
}
