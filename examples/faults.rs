//! An axum service with three planted faults, under its own load. docs/async.md finds each of them.
//!
//! ```sh
//! PILOTLIGHT_PROFILES=cpu,wall cargo run --example faults --features tower [ROUNDS] [healthy]
//! ```

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use pilotlight::labels::{self, FutureExt};
use tokio::task::JoinSet;
use tower_service::Service;

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Faulty,
    Healthy,
}

#[tokio::main(worker_threads = 2)]
async fn main() -> Result<(), Box<dyn Error>> {
    let agent = pilotlight::agent::start();

    let (mut rounds, mut health) = (50, Health::Faulty);
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "healthy" => health = Health::Healthy,
            number => rounds = number.parse().map_err(|_| "usage: faults [ROUNDS] [healthy]")?,
        }
    }
    let app = Router::new()
        .route("/cart/{items}", get(cart))
        .route("/recommendations", get(recommendations))
        .route("/invoice", get(invoice))
        .layer(middleware::from_fn(label_tenant))
        .layer(labels::tower::Layer::new(|found| found.get().map(MatchedPath::as_str)))
        .with_state(health);

    // A fault: one tenant's carts are enormous.
    let initech = if health == Health::Faulty { 600 } else { 10 };
    let tenants = [("acme", 10), ("globex", 10), ("initech", initech)];
    let clients = tenants.map(|(tenant, items)| client(app.clone(), tenant, items, rounds));
    let requests: u32 = JoinSet::from_iter(clients).join_all().await.into_iter().sum();
    println!("Served {requests} requests");
    Ok(agent.stop()?)
}

async fn label_tenant(request: Request, next: Next) -> Response {
    let tenant = request.headers().get("x-tenant").and_then(|tenant| tenant.to_str().ok());
    let labels = labels::Labels::new(tenant.map(|tenant| ("tenant", tenant)));
    next.run(request).with_labels(labels).await
}

async fn cart(Path(items): Path<u32>) -> String {
    score(items).to_string()
}

/// A fault: it scores the whole catalog for each request.
async fn recommendations(State(health): State<Health>) -> String {
    score(if health == Health::Faulty { 400 } else { 10 }).to_string()
}

/// A fault: it waits for a synchronous client on the runtime's worker.
async fn invoice(State(health): State<Health>) -> String {
    match health {
        Health::Faulty => ask_tax_office(),
        Health::Healthy => {
            let asking = tokio::task::spawn_blocking(labels::inherit(ask_tax_office));
            asking.await.unwrap_or_default()
        }
    }
}

// The `inline(never)` attributes keep these functions' names in a build with no debug info.

#[inline(never)]
fn ask_tax_office() -> String {
    std::thread::sleep(Duration::from_millis(20));
    "19%".into()
}

#[inline(never)]
fn score(products: u32) -> u64 {
    let mut hasher = DefaultHasher::new();
    (0..products * 2000).for_each(|feature| black_box(feature).hash(&mut hasher));
    hasher.finish()
}

/// Calls the router as a server's connection would. Returns how many requests were answered.
async fn client(mut app: Router, tenant: &str, items: u32, rounds: usize) -> u32 {
    let paths = [&format!("/cart/{items}"), "/recommendations", "/invoice"];
    let mut answered = 0;
    for path in paths.into_iter().cycle().take(rounds.saturating_mul(paths.len())) {
        let request = Request::get(path).header("x-tenant", tenant).body(Body::empty());
        let Ok(response) = app.call(request.expect("the request is well-formed")).await;
        answered += u32::from(response.status().is_success());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    answered
}
