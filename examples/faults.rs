//! An axum service with planted faults, under its own load. docs/async.md finds each of them, and
//! docs/slow-requests.md those of the searches.
//!
//! ```sh
//! PILOTLIGHT_PROFILES=cpu,wall,await cargo run --example faults --features tower [ROUNDS] [healthy] [search] [stay]
//! ```
//!
//! With `search` the load is searches alone. With `stay` it then lives on until its standard input ends.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::get;
use pilotlight::labels::{self, FutureExt};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::task::JoinSet;
use tokio::time::sleep;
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
    let (mut only_searches, mut stays) = (false, false);
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            "healthy" => health = Health::Healthy,
            "search" => only_searches = true,
            "stay" => stays = true,
            number => {
                rounds = number
                    .parse()
                    .map_err(|_| "usage: faults [ROUNDS] [healthy] [search] [stay]")?
            }
        }
    }
    // A fault: the pool has two connections for twenty clients.
    let pool = Pool(Semaphore::new(if health == Health::Faulty { 2 } else { 20 }));
    let app = Router::new()
        .route("/cart/{items}", get(cart))
        .route("/recommendations", get(recommendations))
        .route("/invoice", get(invoice))
        .route("/checkout", get(checkout).with_state(Arc::new(pool)))
        .route("/sell", get(sell))
        .route("/refund", get(refund))
        .route("/search", get(search))
        .layer(middleware::from_fn(label_tenant))
        .layer(labels::tower::Layer::new(|found| found.get().map(MatchedPath::as_str)))
        .with_state(health);

    let requests = match only_searches {
        true => client(app, "acme", vec!["/search".into(); 4], rounds).await,
        false => shop(app, health, rounds).await,
    };
    println!("Served {requests} requests");
    if stays {
        std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    }
    Ok(agent.stop()?)
}

/// The usual load. Returns how many requests were answered.
async fn shop(app: Router, health: Health, rounds: usize) -> u32 {
    // A fault: one tenant's carts are enormous.
    let initech = if health == Health::Faulty { 600 } else { 10 };
    let tenants = [("acme", 10), ("globex", 10), ("initech", initech)];
    let mut clients = JoinSet::new();
    for (tenant, items) in tenants {
        let paths = vec![format!("/cart/{items}"), "/recommendations".into(), "/invoice".into()];
        clients.spawn(client(app.clone(), tenant, paths, rounds));
    }
    for _ in 0..20 {
        clients.spawn(client(app.clone(), "acme", vec!["/checkout".into()], rounds / 5));
    }
    // Nobody waits for these, which is as well.
    for path in ["/sell", "/refund"] {
        tokio::spawn(client(app.clone(), "globex", vec![path.into()], rounds));
    }
    tokio::spawn(expire_carts().watched());
    clients.join_all().await.into_iter().sum()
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

struct Pool(Semaphore);

impl Pool {
    async fn get(&self) -> SemaphorePermit<'_> {
        self.0.acquire().await.expect("the pool is never closed")
    }
}

async fn checkout(State(pool): State<Arc<Pool>>) {
    load_cart(&pool).await;
}

async fn load_cart(pool: &Pool) {
    let _connection = pool.get().await;
    query().await;
}

async fn query() {
    sleep(Duration::from_millis(20)).await;
}

static STOCK: Mutex<()> = Mutex::const_new(());
static TILL: Mutex<()> = Mutex::const_new(());

async fn sell() {
    let _stock = STOCK.lock().await;
    query().await;
    let _till = TILL.lock().await;
}

/// A fault: it takes the locks of `sell` in the other order.
async fn refund(State(health): State<Health>) {
    let [first, second] = if health == Health::Faulty { [&TILL, &STOCK] } else { [&STOCK, &TILL] };
    let _first = first.lock().await;
    query().await;
    let _second = second.lock().await;
}

/// Two faults: one search in a hundred rebuilds the index, and another asks a slow service.
async fn search(State(health): State<Health>) {
    static SEARCHES: AtomicU32 = AtomicU32::new(0);
    match (health, SEARCHES.fetch_add(1, Ordering::Relaxed) % 100) {
        (Health::Faulty, 30) => rebuild_index(),
        (Health::Faulty, 70) => fetch_synonyms().await,
        _ => {}
    }
    read_index().await;
    repeat_for(Duration::from_millis(8), rank_product);
}

async fn read_index() {
    sleep(Duration::from_millis(10)).await;
}

async fn fetch_synonyms() {
    sleep(Duration::from_millis(400)).await;
}

/// No fault: it is idle by design.
async fn expire_carts() {
    loop {
        sleep(Duration::from_secs(3600)).await;
    }
}

// The `inline(never)` attributes keep these functions' names in a build with no debug info.

#[inline(never)]
fn ask_tax_office() -> String {
    std::thread::sleep(Duration::from_millis(20));
    "19%".into()
}

#[inline(never)]
fn rebuild_index() {
    repeat_for(black_box(Duration::from_millis(400)), index_product);
}

#[inline(never)]
fn index_product() {
    black_box((0..20_000_u64).map(black_box).fold(0, u64::wrapping_add));
}

#[inline(never)]
fn rank_product() {
    black_box((0..20_000_u64).map(black_box).max());
}

/// Computes for that long on any machine. A step in which the thread lost its CPU counts as a short one.
#[inline(never)]
fn repeat_for(mut left: Duration, step: fn()) {
    while !left.is_zero() {
        let began = Instant::now();
        step();
        left = left.saturating_sub(began.elapsed().min(Duration::from_micros(500)));
    }
}

#[inline(never)]
fn score(products: u32) -> u64 {
    let mut hasher = DefaultHasher::new();
    (0..products * 2000).for_each(|feature| black_box(feature).hash(&mut hasher));
    hasher.finish()
}

/// Calls the router as a server's connection would. Returns how many requests were answered.
async fn client(mut app: Router, tenant: &str, paths: Vec<String>, rounds: usize) -> u32 {
    let mut answered = 0;
    for path in paths.iter().cycle().take(rounds.saturating_mul(paths.len())) {
        let request = Request::get(path).header("x-tenant", tenant).body(Body::empty());
        let Ok(response) = app.call(request.expect("the request is well-formed")).await;
        answered += u32::from(response.status().is_success());
        sleep(Duration::from_millis(10)).await;
    }
    answered
}
