//! Symbolizes the running process, window after window.
//!
//! The agent makes one [`Symbolizer`] as it starts, and shows it each profile that it builds.
//! Addresses that were seen before come from the cache. For the others it opens their image's files,
//! and closes them again before it returns, except for those that it opened at the start.

mod image;
mod kept;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use self::image::LiveImage;
use self::kept::KeptFiles;
use super::Symbols;
use super::annotate::{Annotated, annotate, locations_by_mapping};
use super::budget::Budget;
use super::cache::{AddressCache, ImageNumber};
use super::inputs::LookupOptions;
use crate::image::{BuildId, ImageId, LoadedImage, RuntimeAddress, Search};
use crate::os::sort;
use crate::profile::{LocationId, SymbolEditor};

/// New addresses that are looked up at once. The cache exceeds its budget by their frames at most.
const BATCH: usize = if cfg!(test) { 64 } else { 2048 };
/// A host can load new libraries without end. Beyond this many, those not seen lately are dropped.
const MAX_IMAGES: usize = 256;
/// Nor must such a host fill its log through us.
const MAX_NOTICES: usize = 32;

#[derive(Default)]
pub(crate) struct Symbolizer {
    level: Symbols,
    budget: Budget,
    kept: KeptFiles,
    images: HashMap<ImageKey, LiveImage>,
    images_seen: u64,
    calls: u64,
    cache: AddressCache,
    told: Vec<String>,
}

/// How long lines may be looked for. An address that gets none in time still gets its name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effort {
    pub deadline: Option<Instant>,
    /// Fewer new addresses in an image are left for later: opening its units would be most of their cost.
    pub least_addresses: usize,
}

impl Effort {
    pub(crate) fn until(deadline: Option<Instant>) -> Self {
        Self { deadline, least_addresses: 0 }
    }
}

/// The locations of one profile that are to be named.
#[derive(Default)]
pub(crate) struct Unnamed {
    pub locations: Vec<LocationId>,
    annotated: Annotated,
}

#[derive(PartialEq, Eq, Hash)]
enum ImageKey {
    /// With the path, because a stripped copy has the same build id.
    Build(BuildId, PathBuf),
    Load(ImageId),
}

impl Symbolizer {
    /// Opens the files that the host may soon lose sight of, so call it before `start()` returns.
    pub(crate) fn new(level: Symbols, memory_budget: u64) -> Self {
        let kept = if level == Symbols::None { KeptFiles::default() } else { KeptFiles::open() };
        Self { level, budget: Budget::new(memory_budget), kept, ..Self::default() }
    }

    /// Whether every address in the program can be expected to get a name.
    pub(crate) fn names_the_program(&self) -> bool {
        self.kept.name_the_program
    }

    /// Gives `unnamed` locations their functions and lines. `images[i]` is the image of the profile's
    /// i-th mapping. The program should come first, to have the first call on the budget.
    ///
    /// Those of which another try may know more stay in the list: one whose debug info was not reached
    /// with that `effort` has only its name. Returns what the user should know and has not been told yet,
    /// such as that the program is stripped.
    pub(crate) fn symbolize(
        &mut self,
        effort: Effort,
        editor: &mut SymbolEditor<'_>,
        Unnamed { locations: unnamed, annotated }: &mut Unnamed,
        images: &[Arc<LoadedImage>],
    ) -> &[String] {
        let locations = std::mem::take(unnamed).into_iter();
        if self.level == Symbols::None || locations.len() == 0 {
            return &[];
        }
        let told_before = self.told.len();
        self.calls += 1;
        let (search, wants_lines) = (&Search::default(), self.level == Symbols::Full);
        let mappings = locations_by_mapping(editor.profile(), locations).into_iter().zip(images);
        for ((mapping, locations), image) in mappings.filter(|((_, all), _)| !all.is_empty()) {
            let key = image.build_id.clone().map(|id| ImageKey::Build(id, image.path.clone()));
            let live =
                self.images.entry(key.unwrap_or(ImageKey::Load(image.id))).or_insert_with(|| {
                    self.images_seen += 1;
                    LiveImage::new(ImageNumber(self.images_seen))
                });
            live.last_call = self.calls;
            let (number, to_elf) = (live.number, |it| image.bias.to_elf(RuntimeAddress(it)));
            // Cached addresses go first, since making room for the new ones may drop them.
            let is_cached = |&(_, it): &(_, u64)| self.cache.has(number, to_elf(it));
            let (cached, mut uncached): (Vec<_>, Vec<_>) =
                locations.into_iter().partition(is_cached);
            sort::by_key(&mut uncached, |&(_, address)| address);
            let is_few = uncached.len() < effort.least_addresses;
            let deadline = if is_few { Some(Instant::now()) } else { effort.deadline };
            let options = LookupOptions { budget: &self.budget, search, wants_lines, deadline };
            let mut is_complete = true;
            for batch in cached.chunks(usize::MAX).chain(uncached.chunks(BATCH)) {
                let new = self.cache.missing(number, batch.iter().map(|&(_, it)| to_elf(it)));
                let (is_final, notice) = match new.is_empty() {
                    true => (true, None),
                    false => live.look_up(image, &self.kept, &new, options, &mut self.cache),
                };
                let is_new = |it: &_| self.told.len() < MAX_NOTICES && !self.told.contains(it);
                self.told.extend(notice.filter(is_new));
                let frames = batch.iter().map(|&(id, it)| (id, self.cache.get(number, to_elf(it))));
                annotate(editor, annotated, mapping, live.is_complete, frames);
                is_complete &= live.is_complete || new.is_empty();
                if !is_final {
                    unnamed.extend(batch.iter().map(|&(id, _)| id));
                    new.iter().for_each(|&address| self.cache.forget(number, address));
                }
                self.cache.trim(self.budget.cache);
            }
            editor.mapping_mut(mapping).has_functions = is_complete && live.is_complete;
        }
        if self.images.len() > MAX_IMAGES {
            self.images.retain(|_, live| live.last_call == self.calls);
        }
        &self.told[told_before..]
    }
}
