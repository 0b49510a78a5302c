//! From the command line's inputs to merged profiles. Every command loads through here.
//!
//! `listing` finds the sources, `plan` drops those that need not be read, `read` decodes them on
//! several threads, `sum` merges them, and `options` shapes the result.

mod address;
mod kinds;
mod labels;
mod levels;
mod listing;
mod loaded;
mod names;
mod options;
mod overlap;
mod plan;
mod read;
mod repeats;
mod request;
mod sides;
mod source;
mod sum;
mod summary;
mod time;
mod timeline;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};

use crate::cli::terminal;
use crate::profile::{Kind, Profile};
use crate::report::{Coverage, Event, HeaderLine, Key, mark_unnamed};
pub use kinds::Kinds;
pub use listing::list;
pub use loaded::{Loaded, Part};
use options::Shaper;
pub use options::{Options, parse_label};
pub use overlap::resolve_overlaps;
pub use plan::NothingSelected;
use plan::Plan;
pub use request::{Apart, LoadRequest};
pub use sides::Side;
pub use source::ProfileSource;
use sum::Sums;
pub use summary::{Process, ProcessKey, Summary};
pub use time::TimeRange;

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
        let shaper = Shaper::new(&self.options, request)?;
        let loaded =
            self.options.load(&self.paths, self.options.time_range()?, &shaper, request)?;
        if !request.is_other_kind {
            loaded.warn_of_unmatched(&loaded);
        }
        Ok(loaded)
    }

    /// Whichever of these kinds there are.
    pub fn load_kinds(&mut self, wanted: &[Kind], needs_requests: bool) -> Result<Kinds> {
        Kinds::load(wanted, &self.paths.clone(), |kind| {
            self.options.selection.kind = kind;
            self.load(&LoadRequest { needs_requests, ..LoadRequest::default() })
        })
    }
}

impl Options {
    fn load(
        &self,
        paths: &[PathBuf],
        range: TimeRange,
        shaper: &Shaper<'_>,
        request: &LoadRequest<'_>,
    ) -> Result<Loaded> {
        let (parts, summary) = self.read(paths, range, shaper, request)?;
        self.shape(parts, summary, shaper, request)
    }

    fn read(
        &self,
        paths: &[PathBuf],
        range: TimeRange,
        shaper: &Shaper<'_>,
        request: &LoadRequest<'_>,
    ) -> Result<(Vec<Part>, Summary)> {
        let plan = Plan::new(paths, range, self, request)?;
        let mut sums = Sums::new(&plan, request);
        read::each(
            &plan.sources,
            |source| plan.read(source, shaper),
            |source, read| sums.add(source, read),
        )?;
        let (parts, mut summary) = sums.finish()?;
        summary.other_kinds.clone_from(&plan.other_kinds);
        let mut absent_labels = shaper.absent_labels()?;
        absent_labels.retain(|_| !request.is_other_kind);
        if parts.is_empty() {
            let none = absent_labels.into_iter().next().map(anyhow::Error::msg);
            return Err(none.unwrap_or_else(|| plan.nothing_selected()));
        }
        absent_labels.iter().for_each(terminal::warning);
        Ok((parts, summary))
    }

    fn shape(
        &self,
        mut parts: Vec<Part>,
        summary: Summary,
        shaper: &Shaper<'_>,
        request: &LoadRequest<'_>,
    ) -> Result<Loaded> {
        for profile in parts.iter_mut().flat_map(Part::profiles_mut) {
            self.symbols.resolve(profile)?;
            if !request.is_verbatim {
                profile.rename_functions(names::stable);
            }
        }
        let unmatched = shaper.unmatched(&Vec::from_iter(parts.iter().map(|part| &part.profile)));
        for part in &mut parts {
            part.profiles_mut().for_each(|profile| shaper.choose_samples(profile));
            part.unnamed = Event::all(&part.profile).map(|it| Coverage::of(it).unnamed).collect();
            for profile in part.profiles_mut() {
                if request.marks_unnamed {
                    mark_unnamed(profile);
                }
                shaper.remove_frames(profile);
            }
        }
        let selector = self.sample_index().map(str::to_owned);
        let mut notes = Vec::from_iter(shaper.describe());
        let wants_lines =
            request.expected_keys.iter().any(|it| matches!(it, Key::File | Key::Line));
        if wants_lines && parts.iter().any(|part| lacks_debug_info(&part.profile)) {
            notes.push(HeaderLine::debug_info_hint());
        }
        let loaded = Loaded { parts, summary, selector, notes, unmatched };
        loaded.warn_of_unrecorded(&request.expected_keys);
        Ok(loaded)
    }
}

/// Whether the program has samples, and none of its functions a file. Its libraries may have.
fn lacks_debug_info(profile: &Profile) -> bool {
    let locations = profile.locations().map(|(_, location)| location);
    let own = locations.filter(|location| location.mapping.is_some_and(|id| id.index() == 0));
    let mut lines = own.flat_map(|location| location.lines).peekable();
    lines.peek().is_some()
        && lines.all(|line| profile.string(profile.function(line.function).filename).is_empty())
}
