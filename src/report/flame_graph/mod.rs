//! A flame graph as one HTML page that needs no network.
//!
//! `samples` reduces the profiles of a `recording` to a call tree, `shrink` keeps that small, and
//! `data` writes it out. The script adds the samples up again for each view that the reader chooses.
//! The rules stay on this side: which levels count, whose code a frame is, and what is incomplete.

mod data;
#[cfg(feature = "pull")]
mod estimate;
mod json;
mod recording;
mod samples;
mod script;
mod shrink;

use json::{array, object, string};
#[cfg(feature = "cli")]
pub use recording::{Bar, CountedSlice, SLICE_LABEL, Slice, Timeline, mark_unnamed};
pub use recording::{Recording, Section};
use samples::Samples;
use shrink::Shrinker;

use super::Names;
use super::frames::Dictionary;
use super::header::HeaderLine;
use super::own_code::OwnCode;
use crate::profile::Profile;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// A browser takes a few seconds to open this much.
const MOST_DATA_BYTES: usize = 16 << 20;

/// An interactive flame graph of a profile.
///
/// ```no_run
/// use pilotlight::{profile::Kind, report::FlameGraph};
///
/// let profile = pilotlight::agent::start().history(Kind::Cpu)?;
/// std::fs::write("cpu.html", FlameGraph::new(&profile).to_html())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct FlameGraph<'a> {
    pub(crate) title: String,
    /// The page opens on the first.
    pub(crate) sections: Vec<Section<'a>>,
    pub(crate) names: Names,
    /// Whether it opens on the program's own code.
    pub(crate) mine: bool,
    /// Whether it opens with the base scaled to equal time.
    pub(crate) normalize: bool,
    /// The zone of its times, in seconds east of UTC.
    pub(crate) utc_offset: i32,
}

impl<'a> FlameGraph<'a> {
    /// A graph that opens on the profile's default sample type, under its service's name.
    pub fn new(profile: &'a Profile) -> Self {
        let types = 0..profile.sample_types().len();
        let unfiltered_totals = types.clone().map(|index| profile.total(index)).collect();
        Self::of(vec![Section {
            name: profile.origin().kind.map(|kind| kind.name().to_owned()).unwrap_or_default(),
            sample_index: profile.sample_index(None).unwrap_or(0),
            headers: types.map(|_| HeaderLine::warnings(profile).collect()).collect(),
            own_code: OwnCode::find(&[profile], &[]),
            own_code_lines: Vec::new(),
            current: Recording { profile, unfiltered_totals, timeline: None, is_marked: false },
            base: None,
        }])
    }

    pub(crate) fn of(sections: Vec<Section<'a>>) -> Self {
        let service = sections.first().and_then(|first| first.current.profile.origin().service);
        let title = service.unwrap_or_else(|| "Flame graph".to_owned());
        let names = Names::default();
        Self { title, sections, names, mine: false, normalize: false, utc_offset: 0 }
    }

    /// Folds a profile until the data of its graph is about `most_bytes` at most, which also bounds
    /// the memory that drawing takes. `None` if there is no need.
    #[cfg(feature = "pull")]
    pub(crate) fn fold(profile: &Profile, most_bytes: usize) -> Option<Profile> {
        profile.folded_by(|profile| estimate::bytes(profile, most_bytes), most_bytes)
    }

    /// The whole page.
    pub fn to_html(&self) -> String {
        let page =
            PAGE.replacen("/*STYLE*/", STYLE, 1).replacen("/*SCRIPT*/", &script::joined(), 1);
        // The data goes in last, so that no name in it is taken for a placeholder.
        page.replacen("/*DATA*/", &self.data(MOST_DATA_BYTES), 1)
    }

    /// Shrinks the largest section until the whole fits.
    fn data(&self, most_bytes: usize) -> String {
        let shrinker = |section| Shrinker::new(Samples::of(section, self.names), most_bytes);
        let mut shrinkers = Vec::from_iter(self.sections.iter().map(shrinker));
        loop {
            let mut names = Dictionary::default();
            names.name("");
            let sections = self.sections.iter().zip(&shrinkers).map(|(section, shrinker)| {
                let known = names.texts().count();
                let json = data::section(section, shrinker, &mut names);
                (json.len() + names.texts().skip(known).map(str::len).sum::<usize>(), json)
            });
            let (sizes, sections): (Vec<_>, Vec<_>) = sections.unzip();
            let data = object([
                ("title", string(&self.title)),
                ("utcOffset", self.utc_offset.to_string()),
                ("mine", self.mine.to_string()),
                ("normalize", self.normalize.to_string()),
                ("names", array(names.texts().map(string))),
                ("kinds", array(sections)),
            ]);
            let fraction = most_bytes as f64 / data.len() as f64;
            let largest = shrinkers.iter_mut().zip(sizes).max_by_key(|(_, size)| *size);
            if fraction >= 1.0 || !largest.is_some_and(|(it, _)| it.shrink(fraction)) {
                return data;
            }
        }
    }
}

#[cfg(test)]
mod tests;
