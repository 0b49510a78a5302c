//! `pilotlight source`

mod find;
mod text;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint};

use crate::cli::input::{Inputs, LoadRequest, Loaded};
use crate::cli::terminal::{Page, units};
use crate::cli::view::{LIMIT_HINT, Naming};
use crate::profile::{Pattern, Profile};
use crate::report::{Event, HeaderLine, Listing, listings};

const MOST_SOURCE_BYTES: u64 = 64 << 20;

#[derive(Args)]
pub struct Source {
    /// A name from a report, a part of one, or a regular expression
    function: String,

    /// Look for source files under this folder first. Repeat it for more
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    source_dir: Vec<PathBuf>,

    /// The most functions to show; 0 for all
    #[arg(short = 'n', long, value_name = "FUNCTIONS", default_value_t = 5)]
    limit: usize,

    #[command(flatten)]
    naming: Naming,

    #[command(flatten)]
    inputs: Inputs,
}

impl Source {
    pub fn run(self) -> Result<()> {
        let pattern = Pattern::anywhere(&self.function)?;
        for folder in &self.source_dir {
            ensure!(folder.is_dir(), "--source-dir {} is not a folder", folder.display());
        }
        let loaded = self.inputs.load(&LoadRequest::default())?;
        let (part, event) = loaded.events()?[0];
        let mut found = listings(event, &pattern.functions(&part.profile), self.naming.names());
        if found.is_empty() {
            let name = &event.value_type().name;
            bail!(
                "no function that matches `{}` has any {name}; `pilotlight report --children` lists those that do",
                self.function
            );
        }
        if found.iter().all(|listing| listing.file.is_empty()) {
            bail!(
                "the profile has no lines for {}. {}",
                found[0].function,
                HeaderLine::debug_info_hint().text
            );
        }
        found.retain(|listing| !listing.file.is_empty());

        let mut page = Page::new();
        page.header(&loaded.header());
        if let builds @ 2.. = loaded.summary.builds.len() {
            page.paragraph(format!(
                "Warning: the profiles are of {builds} builds, whose lines may differ; choose one \
                 with --since or --label."
            ));
        }
        let shown = if self.limit == 0 { found.len() } else { self.limit.min(found.len()) };
        let built = latest_build_time(&loaded, &part.profile);
        found[..shown].iter().for_each(|listing| self.describe(&mut page, listing, event, built));
        page.left_out(found.len() - shown, "more function", LIMIT_HINT);
        page.print()
    }

    fn describe(
        &self,
        page: &mut Page,
        listing: &Listing,
        event: Event<'_>,
        built: Option<SystemTime>,
    ) {
        let unit = &event.value_type().unit;
        let found = find::find(&listing.file, &self.source_dir);
        let path = found.as_ref().map_or(Path::new(&listing.file), |found| &found.path);
        page.blank();
        page.heading(format!("{} in {}", listing.function, path.display()));
        let [own, total] = [listing.weight.own, listing.weight.total].map(|value| {
            format!("{} ({})", units::value(value, unit), units::share(value, event.whole()))
        });
        page.paragraph(format!("Self {own}, total {total}"));

        let bytes = found
            .as_ref()
            .map_err(String::clone)
            .and_then(|found| read(&found.path, MOST_SOURCE_BYTES));
        let source = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
        let source = Vec::from_iter(source.trim_start_matches('\u{feff}').lines());
        match (&found, &bytes) {
            (Ok(found), Ok(_)) => {
                let is_newer = !found.is_released
                    && modified(path).zip(built).is_some_and(|(file, built)| file > built);
                let is_short = listing.lines.keys().any(|&line| line > source.len() as i64);
                let doubt = (found.doubt.as_deref())
                    .or(is_newer.then_some("is newer than the build"))
                    .or(is_short.then_some("is shorter than the one that was built"));
                if let Some(doubt) = doubt {
                    page.paragraph(format!(
                        "Warning: this file {doubt}, so its lines may not match."
                    ));
                }
            }
            (_, Err(cause)) | (Err(cause), _) => {
                page.paragraph(format!("Cannot find this file: {cause}."))
            }
        }
        page.table(text::table(listing, &source, unit));
    }
}

fn read(path: &Path, most_bytes: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(most_bytes).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| error.to_string())
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

/// The time of the program's file, if that very build is on this machine. Otherwise all that is
/// known is that it was built before its first profile.
fn latest_build_time(loaded: &Loaded, profile: &Profile) -> Option<SystemTime> {
    let start = loaded.summary.time.as_ref().and_then(|time| u64::try_from(time.start).ok());
    let start = start.map(|nanos| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos));
    let linked = profile.mappings().next().and_then(|(_, program)| {
        let path = Path::new(profile.string(program.filename));
        has_build_id(path, profile.string(program.build_id)).then(|| modified(path))?
    });
    start.into_iter().chain(linked).min()
}

/// Linkers put the note that holds it at the start of the file.
fn has_build_id(path: &Path, id: &str) -> bool {
    let start = path.is_file().then(|| read(path, 8192).ok()).flatten().unwrap_or_default();
    !id.is_empty() && String::from_iter(start.iter().map(|byte| format!("{byte:02x}"))).contains(id)
}
