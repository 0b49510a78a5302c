//! Symbolizing the running process, window after window.

mod kept;
mod known;
mod notices;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use self::kept::KeptFiles;
use self::known::KnownImage;
use self::notices::Notices;
use super::Symbols;
use super::annotate::{Annotator, locations_by_mapping};
use super::answers::{Answers, ImageNumber};
use super::budget::Budget;
use super::index::Context;
use crate::image::{BuildId, ImageId, LoadedImage, RuntimeAddress, Search};
use crate::profile::Profile;

/// A host can load new libraries without end. Beyond this many, those not seen lately are dropped.
const MAX_IMAGES: usize = 256;

/// Names the addresses of this process. Between calls it holds answers and indexes.
pub(crate) struct Symbolizer {
    level: Symbols,
    budget: Budget,
    kept: KeptFiles,
    images: HashMap<Identity, KnownImage>,
    images_seen: u64,
    calls: u64,
    answers: Answers,
    notices: Notices,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    /// With the path, because a stripped copy has the same build id.
    Build(BuildId, PathBuf),
    Load(ImageId),
}

impl Symbolizer {
    /// Opens the files that the host may soon lose sight of, so call it before `start()` returns.
    pub(crate) fn new(level: Symbols, memory_budget: u64) -> Self {
        Self {
            level,
            budget: Budget::new(memory_budget),
            kept: if level == Symbols::None { KeptFiles::default() } else { KeptFiles::open() },
            images: HashMap::new(),
            images_seen: 0,
            calls: 0,
            answers: Answers::default(),
            notices: Notices::default(),
        }
    }

    /// Gives the profile's locations their functions and lines. `images[i]` is the image of its
    /// i-th mapping.
    ///
    /// Addresses whose debug info was not reached by `deadline` get only names, this once.
    pub(crate) fn symbolize(
        &mut self,
        deadline: Option<Instant>,
        profile: &mut Profile,
        images: &[Arc<LoadedImage>],
    ) {
        if self.level == Symbols::None {
            return;
        }
        self.calls += 1;
        let search = Search::default();
        let wants_lines = self.level == Symbols::Full;
        let context = Context { budget: &self.budget, search: &search, wants_lines, deadline };

        // An image has a mapping for each of its executable segments. The program comes first,
        // and so has the first call on the budget.
        let locations = locations_by_mapping(profile);
        let mut groups: Vec<(&LoadedImage, Vec<_>)> = Vec::new();
        let mut group_of = HashMap::new();
        for ((mapping, _), image) in profile.mappings().zip(images) {
            if !locations[mapping.index()].is_empty() {
                let group = *group_of.entry(image.id).or_insert_with(|| {
                    groups.push((image, Vec::new()));
                    groups.len() - 1
                });
                groups[group].1.push(mapping);
            }
        }

        let mut annotator = Annotator::new(profile);
        for (image, mappings) in groups {
            let known = self.images.entry(Identity::of(image)).or_insert_with(|| {
                self.images_seen += 1;
                KnownImage::new(ImageNumber(self.images_seen))
            });
            known.last_call = self.calls;
            let in_file = |address| image.bias.to_elf(RuntimeAddress(address));
            let addresses = mappings.iter().flat_map(|mapping| &locations[mapping.index()]);
            let new = self.answers.missing(known.number, addresses.map(|&(_, it)| in_file(it)));
            let is_final = new.is_empty()
                || known.learn(
                    image,
                    &self.kept,
                    &new,
                    context,
                    &mut self.answers,
                    &mut self.notices,
                );

            for mapping in mappings {
                let frames = locations[mapping.index()].iter().map(|&(location, address)| {
                    (location, self.answers.get(known.number, in_file(address)))
                });
                annotator.annotate(mapping, known.is_complete, frames);
            }
            if !is_final {
                new.iter().for_each(|&address| self.answers.forget(known.number, address));
            }
        }
        drop(annotator);
        self.answers.end_window(self.budget.answers);
        if self.images.len() > MAX_IMAGES {
            self.images.retain(|_, known| known.last_call == self.calls);
        }
    }

    /// What the user should know since the last call, such as that the program is stripped. Each
    /// notice is returned once.
    pub(crate) fn take_notices(&mut self) -> Vec<String> {
        self.notices.take()
    }
}

impl Identity {
    fn of(image: &LoadedImage) -> Self {
        image
            .build_id
            .clone()
            .map_or(Self::Load(image.id), |id| Self::Build(id, image.path.clone()))
    }
}
