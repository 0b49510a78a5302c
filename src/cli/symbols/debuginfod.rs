//! A client for debuginfod servers, with the variables and the cache of elfutils' own.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, process};

use anyhow::{Context, Result, anyhow, bail, ensure};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ReadCache};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};

use crate::cli::http;
use crate::cli::terminal::{self, ProgressLine};

const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const DEFAULT_MAX_BYTES: u64 = 16 << 30;

pub struct Debuginfod {
    servers: Vec<Upstream>,
    cache: PathBuf,
    max_bytes: u64,
    client: Client,
}

struct Upstream {
    url: Url,
    /// Why it could not be reached. It is not waited for a second time.
    outage: Option<String>,
}

impl Debuginfod {
    /// `None` if no server is named.
    pub fn from_environment() -> Result<Option<Self>> {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // `ima:` words set a signature policy for the URLs that follow.
        let words = urls.split([' ', '\t', '\r', '\n', ',']);
        let words = words.filter(|word| !word.is_empty() && !word.starts_with("ima:"));
        let servers: Vec<_> = words.enumerate().filter_map(Upstream::parse).collect();
        if servers.is_empty() {
            return Ok(None);
        }
        let timeout = number("DEBUGINFOD_TIMEOUT")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let client = http::client(Duration::from_secs(timeout.min(u32::MAX.into())))?.build()?;
        let max_bytes = number("DEBUGINFOD_MAXSIZE")?.unwrap_or(DEFAULT_MAX_BYTES);
        Ok(Some(Self { servers, cache: cache_folder()?, max_bytes, client }))
    }

    /// Where the debug file of a build is, once it has been downloaded from the first server that
    /// has it.
    pub fn fetch(&mut self, build_id: &str) -> io::Result<Option<PathBuf>> {
        let file = self.cache.join(build_id).join("debuginfo");
        if has_build_id(&file, build_id) {
            return Ok(Some(file));
        }
        let mut failures = Vec::new();
        for index in 0..self.servers.len() {
            match self.download(index, build_id, &file) {
                Ok(true) => return Ok(Some(file)),
                Ok(false) => {}
                // The origin leaves out any password.
                Err(error) => {
                    let origin = self.servers[index].url.origin().ascii_serialization();
                    failures.push(format!("{origin}: {error:#}"));
                }
            }
        }
        if failures.is_empty() { Ok(None) } else { Err(io::Error::other(failures.join("; "))) }
    }

    /// False if the server does not have the file.
    fn download(&mut self, server: usize, build_id: &str, file: &Path) -> Result<bool> {
        let server = &mut self.servers[server];
        if let Some(outage) = &server.outage {
            bail!("{outage}");
        }
        let mut url = server.url.clone();
        url.set_path(&format!("{}/buildid/{build_id}/debuginfo", url.path().trim_end_matches('/')));
        let response = self.client.get(url).send();
        let response =
            response.map_err(|error| anyhow!("{}", server.outage.insert(http::cause(error))))?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Ok(false),
            status => bail!("it answered {status}"),
        }
        let length = response.content_length().unwrap_or(0);
        ensure!(length <= self.max_bytes, "the file is larger than DEBUGINFOD_MAXSIZE");

        let partial = file.with_extension(format!("{}.partial", process::id()));
        let saved = save(response.take(self.max_bytes), length, &partial).and_then(|()| {
            ensure!(has_build_id(&partial, build_id), "it sent something other than this build");
            Ok(fs::rename(&partial, file)?)
        });
        if saved.is_err() {
            let _ = fs::remove_file(&partial);
        }
        saved.map(|()| true)
    }
}

impl Upstream {
    fn parse((index, text): (usize, &str)) -> Option<Self> {
        let text = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        if url.is_none() {
            // By position, since it may hold a password.
            terminal::warning(format!("entry {} of DEBUGINFOD_URLS is not an HTTP URL", index + 1));
        }
        Some(Self { url: url?, outage: None })
    }
}

fn save(mut body: impl Read, length: u64, path: &Path) -> Result<()> {
    const KIB: u64 = 1024;
    let create =
        || path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path));
    let mut file = create().with_context(|| format!("cannot write {}", path.display()))?;
    let (progress, mut done) = (ProgressLine::new("Downloading debug info, KiB"), 0);
    while let copied @ 1.. =
        io::copy(&mut body.by_ref().take(256 * KIB), &mut file).context("the download failed")?
    {
        done += copied;
        progress.set((done / KIB) as usize, (length.max(done) / KIB) as usize);
    }
    Ok(())
}

/// Keeps error pages and downloads that were cut short out of the cache.
fn has_build_id(path: &Path, wanted: &str) -> bool {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return false };
    let found = ElfFile64::<LittleEndian, _>::parse(&file).and_then(|elf| elf.build_id());
    let Ok(Some(id)) = found else { return false };
    id.iter().map(|byte| format!("{byte:02x}")).collect::<String>() == wanted
}

fn cache_folder() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache =
        || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    variable("DEBUGINFOD_CACHE_PATH")
        .or_else(|| Some(user_cache()?.join("debuginfod_client")))
        .context("there is no home folder for downloads: set DEBUGINFOD_CACHE_PATH")
}

/// To elfutils, 0 means no limit.
fn number(name: &str) -> Result<Option<u64>> {
    let text = env::var(name).unwrap_or_default();
    let Some(text) = Some(text.trim()).filter(|text| !text.is_empty()) else { return Ok(None) };
    let number: i64 =
        text.parse().ok().with_context(|| format!("{name}={text} is not a whole number"))?;
    Ok(Some(number.try_into().ok().filter(|&number| number > 0).unwrap_or(u64::MAX)))
}
