//! tonic's client calls tonic's server over hyper's HTTP/2, whose own tasks are watched through its executor.

use std::convert::Infallible;

use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use pilotlight::labels::{self, FutureExt};
use tokio::net::TcpListener;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::{Layer, service_fn};

use crate::support::{assert_waited, millis, on_tokio, stopwatch};

#[derive(Clone)]
struct Watching;

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for Watching {
    fn execute(&self, task: F) {
        tokio::spawn(task.with_labels([("spawned_by", "tonic")]));
    }
}

async fn count_stock(request: Request<String>) -> Result<Response<String>, Status> {
    let _stopwatch = stopwatch("count_stock");
    tokio::time::sleep(millis(100)).await;
    Ok(Response::new(request.into_inner()))
}

async fn ask_for_stock(channel: Channel) {
    let _stopwatch = stopwatch("ask_for_stock");
    let mut client = tonic::client::Grpc::new(channel);
    client.ready().await.unwrap();
    let (path, codec) = ("/shop.Stock/Count".parse().unwrap(), ProstCodec::<_, String>::default());
    let answer = client.unary(Request::new("lamp".to_owned()), path, codec).await.unwrap();
    assert_eq!(answer.into_inner(), "lamp");
}

async fn serve(listener: TcpListener) {
    let method = service_fn(|request: http::Request<Incoming>| async {
        let mut server = tonic::server::Grpc::new(ProstCodec::<String, String>::default());
        Ok::<_, Infallible>(server.unary(service_fn(count_stock), request).await)
    });
    let service = TowerToHyperService::new(labels::tower::Layer::new(|_| None).layer(method));
    let stream = TokioIo::new(listener.accept().await.unwrap().0);
    let _ = http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await;
}

#[test]
fn both_ends_of_a_call_and_the_connection_show_where_they_wait() {
    let waits = on_tokio(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::from_shared(format!("http://{}", listener.local_addr().unwrap()));
        tokio::spawn(serve(listener));
        let endpoint = endpoint.unwrap().timeout(millis(60_000)).executor(Watching);
        let channel = endpoint.connect().await.unwrap();
        for _ in 0..20 {
            ask_for_stock(channel.clone()).watched().await;
        }
    });
    assert_waited(&waits, "count_stock")
        .assert_share("its label", 1.0, |it| it.label("method") == "POST");
    assert_waited(&waits, "ask_for_stock").assert_share("not its deadline", 0.95, |stack| {
        stack.functions.iter().all(|function| !function.contains("Sleep"))
    });
    let spawned = waits.only(|stack| stack.label("spawned_by") == "tonic");
    println!("{spawned}");
    let in_h2 = spawned.only(|stack| stack.functions.iter().any(|it| it.contains("h2::")));
    assert!(in_h2.total() > 1.8, "the connection is open for 2 s");
}
