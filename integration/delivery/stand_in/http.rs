//! As much HTTP/1.1 as a stand-in needs.

use std::io::{self, BufRead, Write};
use std::time::Instant;

use super::{Labels, pprof, require};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// A path, or a whole URL if the request was meant for a proxy.
    pub target: String,
    /// With names in lower case.
    pub headers: Labels,
    pub body: Vec<u8>,
    pub arrived: Instant,
}

impl Request {
    pub(super) fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut lines = reader.lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let mut words = first.split(' ').map(String::from);
        let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut headers = Labels::new();
        while let Some((name, value)) =
            lines.next().transpose()?.unwrap_or_default().split_once(':')
        {
            let earlier = headers.insert(name.to_ascii_lowercase(), value.trim().into());
            assert_eq!(earlier, None, "the {name} header came twice");
        }
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(Self { method, target, headers, body, arrived: Instant::now() })
    }

    pub fn path(&self) -> &str {
        // A request to a proxy has the whole URL.
        let through_proxy = self.target.strip_prefix("http://");
        let target = through_proxy.map_or(&*self.target, |rest| &rest[rest.find('/').unwrap()..]);
        target.split('?').next().unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The body without its content encoding, if it has exactly this type.
    pub fn content(&self, content_type: &str) -> Result<Vec<u8>, String> {
        require(self.header("content-type") == content_type, "wrong content type")?;
        match self.header("content-encoding") {
            "" => Ok(self.body.clone()),
            "gzip" => pprof::gunzip(&self.body),
            other => Err(format!("unknown content encoding {other}")),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Response {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16) -> Self {
        Self { status, headers: String::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self.header("Content-Type", content_type) }
    }

    pub(super) fn write(&self, mut stream: impl Write) -> io::Result<()> {
        let Self { status, headers, body } = self;
        let head =
            format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), body].concat())
    }
}
