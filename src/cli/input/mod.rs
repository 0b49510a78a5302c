//! From the command line's inputs to merged profiles. Every command loads through here.
//!
//! `listing` finds the sources, `plan` drops those that need not be read, `read` decodes them on
//! several threads, `sum` merges them, and `options` shapes the result.

mod address;
mod levels;
mod listing;
mod loaded;
mod options;
mod overlap;
mod plan;
mod read;
mod repeats;
mod request;
mod source;
mod sum;
mod time;
mod timeline;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::report::{Coverage, Event};
pub use listing::list;
pub use loaded::{Loaded, Part};
use options::Shaper;
pub use options::{Options, parse_label};
pub use overlap::resolve_overlaps;
use plan::Plan;
pub use request::{Apart, LoadRequest};
pub use source::ProfileSource;
use sum::Sums;
pub use time::{TimeRange, time_range_in};

#[derive(Args)]
pub struct Inputs {
    /// pprof files, collapsed stacks, folders of them, a service's URL, or - [default: the agent's folder]
    #[arg(value_name = "INPUT", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,

    #[command(flatten)]
    pub options: Options,
}

impl Inputs {
    pub fn load(&self, request: &LoadRequest<'_>) -> Result<Loaded> {
        self.options.load(&self.paths, self.options.time_range()?, request)
    }
}

impl Options {
    /// Loads one side of a comparison: a time range of `paths`, or a path, `within` a range.
    pub fn load_side(
        &self,
        side: &Path,
        within: TimeRange,
        paths: &[PathBuf],
        request: &LoadRequest<'_>,
    ) -> Result<Loaded> {
        match time_range_in(side) {
            Some(range) => self.load(paths, range?, request),
            None => self.load(&[side.to_owned()], within, request),
        }
    }

    fn load(
        &self,
        paths: &[PathBuf],
        range: TimeRange,
        request: &LoadRequest<'_>,
    ) -> Result<Loaded> {
        let shaper = Shaper::new(self, request)?;
        let plan = Plan::new(paths, range, self, request)?;
        let mut sums = Sums::new(&plan, request);
        read::each(
            &plan.sources,
            |source| plan.read(source, &shaper),
            |source, read| sums.add(source, read),
        )?;
        let (mut parts, summary) = sums.finish()?;
        for part in &mut parts {
            self.symbols.resolve(&mut part.profile)?;
            shaper.choose_samples(&mut part.profile);
            part.unnamed = Event::all(&part.profile).map(|it| Coverage::of(it).unnamed).collect();
            shaper.remove_frames(&mut part.profile);
        }
        let selector = self.sample_index().map(str::to_owned);
        let loaded = Loaded { parts, summary, selector, notes: Vec::from_iter(shaper.describe()) };
        loaded.warn_of_unrecorded(&request.expected_keys);
        Ok(loaded)
    }
}
