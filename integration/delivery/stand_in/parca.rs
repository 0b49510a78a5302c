//! Parca's `WriteRaw` over gRPC-Web. No crate has its messages, so they are declared here.

use prost::Message;
use pyroscope::encode::r#gen::types::LabelPair;

use super::{Request, Response, Window, pprof, require, valid_labels};

const CONTENT_TYPE: &str = "application/grpc-web+proto";

#[derive(Message)]
struct WriteRawRequest {
    #[prost(message, repeated, tag = "2")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, required, tag = "1")]
    labels: LabelSet,
    /// Its first field is that of Pyroscope's message.
    #[prost(message, repeated, tag = "2")]
    samples: Vec<pyroscope::encode::r#gen::push::RawSample>,
}

#[derive(Message)]
struct LabelSet {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
}

pub fn receive(request: &Request) -> Result<Vec<Window>, String> {
    let body = request.content(CONTENT_TYPE)?;
    let (&[flags, length @ ..], message) = body.split_first_chunk::<5>().ok_or("no frame")?;
    require(flags == 0 && u32::from_be_bytes(length) as usize == message.len(), "a bad frame")?;
    let mut windows = Vec::new();
    for series in WriteRawRequest::decode(message).map_err(|error| error.to_string())?.series {
        let pairs = series.labels.labels.into_iter().map(|pair| (pair.name, pair.value));
        let labels = valid_labels(pairs)?;
        require(labels.contains_key("__name__"), "missing __name__")?;
        for sample in series.samples {
            require(sample.id.is_empty(), "executable_info does not match the mappings")?;
            let mut window = Window { labels: labels.clone(), ..pprof::read(&sample.raw_profile)? };
            // Only the labels of the series are stored.
            window.samples.iter_mut().for_each(|sample| sample.labels.clear());
            windows.push(window);
        }
    }
    Ok(windows)
}

pub fn reply(refusal: Option<&str>) -> Response {
    let response = Response::new(200);
    let Some(reason) = refusal else {
        return response.body(CONTENT_TYPE, *b"\0\0\0\0\0\x80\0\0\0\x10grpc-status: 0\r\n");
    };
    response.header("Grpc-Status", "3").header("Grpc-Message", reason).body(CONTENT_TYPE, "")
}
