//! How to reach a collector, as plain data.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::export::Url;

/// Of the 30 labels that Pyroscope allows, this leaves room for its own and for the samples'.
pub(crate) const MAX_PROFILE_LABELS: usize = 22;

#[derive(Clone, Debug)]
pub(crate) struct CollectorSettings {
    pub(crate) url: Option<Url>,
    /// Whether the URL is complete, so that the protocol's path must not be added.
    pub(crate) url_is_exact: bool,
    pub(crate) protocol: Protocol,
    pub(crate) credentials: Credentials,
    pub(crate) tenant: Option<String>,
    pub(crate) headers: Vec<(String, Secret)>,
    pub(crate) proxy: Proxy,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) client_cert_file: Option<PathBuf>,
    pub(crate) client_key_file: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) limits: Limits,
    /// Whether OTLP requests are gzipped.
    pub(crate) compress: bool,
    /// OTLP resource attributes besides the labels.
    pub(crate) resource: Vec<(String, String)>,
}

impl Default for CollectorSettings {
    fn default() -> Self {
        Self {
            url: None,
            url_is_exact: false,
            protocol: Protocol::default(),
            credentials: Credentials::None,
            tenant: None,
            headers: Vec::new(),
            proxy: Proxy::Unset,
            ca_file: None,
            client_cert_file: None,
            client_key_file: None,
            timeout: None,
            // Pyroscope's defaults. Its burst of 2 MiB counts the series' labels too.
            limits: Limits { samples: 16_000, bytes: 2_000_000, series: 100 },
            compress: true,
            resource: Vec::new(),
        }
    }
}

/// The language that a collector speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// Grafana Pyroscope's `push.v1`.
    #[default]
    Pyroscope,
    /// Parca's `WriteRaw`, as gRPC-Web.
    Parca,
    /// OpenTelemetry profiles, as protobuf over HTTP.
    Otlp,
    /// A plain POST of the gzipped pprof file.
    Post,
}

impl Protocol {
    pub(crate) const ALL: [Self; 4] = [Self::Pyroscope, Self::Parca, Self::Otlp, Self::Post];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pyroscope => "pyroscope",
            Self::Parca => "parca",
            Self::Otlp => "otlp",
            Self::Post => "post",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// What one window may hold when it reaches the collector.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) samples: usize,
    /// Of the pprof encoding, uncompressed.
    pub(crate) bytes: usize,
    /// Distinct sets of sample labels, over all recent windows.
    pub(crate) series: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Credentials {
    None,
    Basic { username: Secret, password: Secret },
    Token(Secret),
    TokenFile(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) enum Proxy {
    Unset,
    Direct,
    /// `except` is a list of hosts in the form of `NO_PROXY`.
    Through {
        url: Url,
        except: String,
    },
}

/// Text that `Debug` does not show.
#[derive(Clone, Default)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("[hidden]")
    }
}
