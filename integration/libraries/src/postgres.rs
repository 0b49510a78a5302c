//! More tasks than deadpool has connections to PostgreSQL.

use deadpool_postgres::tokio_postgres::NoTls;
use deadpool_postgres::{Manager, Object, Pool, Runtime};
use pilotlight::labels::FutureExt;
use tokio::task::JoinSet;

use crate::support::{assert_waited, millis, on_tokio, stopwatch};

async fn borrow_connection(pool: &Pool) -> Object {
    let _stopwatch = stopwatch("borrow_connection");
    pool.get().await.unwrap()
}

async fn run_query(connection: &Object) {
    let _stopwatch = stopwatch("run_query");
    connection.simple_query("select pg_sleep(0.05)").await.unwrap();
}

async fn load_orders(pool: Pool) {
    for _ in 0..10 {
        run_query(&borrow_connection(&pool).await).await;
    }
}

#[test]
fn a_starved_pool_is_told_from_a_slow_query() {
    let database = std::env::var("DATABASE").expect("integration/libraries/run sets it");
    let waits = on_tokio(async {
        let pool = Pool::builder(Manager::new(database.parse().unwrap(), NoTls)).max_size(2);
        let pool =
            pool.runtime(Runtime::Tokio1).wait_timeout(Some(millis(60_000))).build().unwrap();
        JoinSet::from_iter((0..10).map(|_| load_orders(pool.clone()).watched())).join_all().await;
    });
    let (starved, querying) =
        (assert_waited(&waits, "borrow_connection"), assert_waited(&waits, "run_query"));
    assert!(starved.total() > 3.0 * querying.total());
    starved.assert_share("for a permit", 0.9, |stack| {
        stack.has_chain(&["load_orders", "borrow_connection"]) && stack.has("Semaphore::acquire")
    });
    querying.assert_share("for the server", 0.99, |stack| stack.has("Client::simple_query"));
}
