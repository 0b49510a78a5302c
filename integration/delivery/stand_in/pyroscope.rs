//! Pyroscope's `Push`, with its default limits.

use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;
use pyroscope::encode::r#gen::push::PushRequest;

use super::{Labels, Request, Response, Window, pprof, require, valid_labels};

const MINUTE_NANOS: i64 = 60_000_000_000;

pub fn receive(request: &Request) -> Result<Vec<Window>, String> {
    let message = PushRequest::decode(&*request.content("application/proto")?);
    let mut windows = Vec::new();
    for series in message.map_err(|error| error.to_string())?.series {
        let labels = valid_labels(series.labels.into_iter().map(|pair| (pair.name, pair.value)))?;
        require(labels.contains_key("__name__"), "missing __name__")?;
        for sample in series.samples {
            let label_bytes: usize = labels.iter().map(|(a, b)| a.len() + b.len()).sum();
            let bytes = pprof::plain(&sample.raw_profile)?.len() + label_bytes;
            require(bytes <= 2 << 20, "over the ingestion burst size")?;
            let mut window = Window { labels: labels.clone(), ..pprof::read(&sample.raw_profile)? };
            for sample in &mut window.samples {
                valid_labels(sample.labels.clone())?;
                sample.link = take_link(&mut sample.labels)?;
            }
            check_limits(&window)?;
            windows.push(window);
        }
    }
    require(!windows.is_empty(), "no profiles received")?;
    Ok(windows)
}

/// Pyroscope silently ignores an id of any other form.
fn take_link(labels: &mut Labels) -> Result<Option<(String, String)>, String> {
    let [trace, span] = [("trace_id", 32), ("span_id", 16)].map(|(name, digits)| {
        let id = labels.remove(name);
        let is_valid =
            |id: &String| id.len() == digits && id.chars().all(|c| c.is_ascii_hexdigit());
        require(id.as_ref().is_none_or(is_valid), &format!("a malformed {name}")).map(|()| id)
    });
    let trace = trace?.unwrap_or_default();
    Ok(span?.map(|span| (trace, span)))
}

/// These hold for what Pyroscope takes by OTLP too.
pub fn check_limits(window: &Window) -> Result<(), String> {
    require(window.samples.len() <= 16_000, "too many samples")?;
    let most_labels = window.samples.iter().map(|sample| sample.labels.len()).max().unwrap_or(0);
    require(window.labels.len() + most_labels <= 30, "too many labels")?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
    let recent = now - 60 * MINUTE_NANOS..now + 10 * MINUTE_NANOS;
    require(
        window.start_nanos == 0 || recent.contains(&window.start_nanos),
        "outside the ingestion window",
    )
}

pub fn reply(refusal: Option<&str>) -> Response {
    let Some(reason) = refusal else { return Response::new(200).body("application/proto", "") };
    let error = format!(r#"{{"code":"invalid_argument","message":{reason:?}}}"#);
    Response::new(400).body("application/json", error)
}
