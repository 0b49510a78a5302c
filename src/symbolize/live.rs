//! Symbolizing the running process, window after window.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Symbols;
use super::annotate::{Annotator, locations_by_mapping};
use super::answers::{Answers, ImageNumber};
use super::budget::Budget;
use super::frame::Interner;
use super::index::{Context, ImageFiles, ImageIndex, Resolved};
use crate::image::{
    BuildId, ElfAddress, ElfFile, ImageError, ImageId, ImageKind, LoadedImage, Reading,
    RuntimeAddress, Search, Stamp,
};
use crate::profile::Profile;

const KEEP_UP_INTERVAL: Duration = Duration::from_millis(20);
/// A host can load new libraries without end. Beyond this many, those not seen lately are dropped.
const MAX_IMAGES: usize = 256;
const MAX_NOTICES: usize = 32;

/// Names the addresses of this process. Between calls it holds answers and indexes, and no file.
pub(crate) struct Symbolizer {
    level: Symbols,
    budget: Budget,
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

struct KnownImage {
    number: ImageNumber,
    last_call: u64,
    index: ImageIndex,
    debug_file: DebugFile,
    is_complete: bool,
}

enum DebugFile {
    Unsought,
    Absent,
    Found(PathBuf, Stamp),
}

#[derive(Default)]
struct Notices {
    told: HashSet<String>,
    untaken: Vec<String>,
}

impl Symbolizer {
    pub(crate) fn new(level: Symbols, memory_budget: u64) -> Self {
        Self {
            level,
            budget: Budget::new(memory_budget),
            images: HashMap::new(),
            images_seen: 0,
            calls: 0,
            answers: Answers::default(),
            notices: Notices::default(),
        }
    }

    /// Gives the profile's locations their functions and lines. `images[i]` is the image of its
    /// i-th mapping. During long work, `keep_up` is called every 20 ms or so.
    pub(crate) fn symbolize(
        &mut self,
        profile: &mut Profile,
        images: &[Arc<LoadedImage>],
        keep_up: &mut dyn FnMut(),
    ) {
        self.symbolize_by(None, profile, images, keep_up);
    }

    /// Like `symbolize`, but addresses whose debug info was not reached by `deadline` get only
    /// names, this once.
    pub(crate) fn symbolize_by(
        &mut self,
        deadline: Option<Instant>,
        profile: &mut Profile,
        images: &[Arc<LoadedImage>],
        keep_up: &mut dyn FnMut(),
    ) {
        if self.level == Symbols::None {
            return;
        }
        self.calls += 1;
        let (keep_up, due) = (RefCell::new(keep_up), Cell::new(Instant::now() + KEEP_UP_INTERVAL));
        let pause = || {
            if Instant::now() >= due.get() {
                keep_up.borrow_mut()();
                due.set(Instant::now() + KEEP_UP_INTERVAL);
            }
        };
        let search = Search::default();
        let wants_lines = self.level == Symbols::Full;
        let context =
            Context { budget: &self.budget, search: &search, pause: &pause, wants_lines, deadline };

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
            let mut new: Vec<_> = addresses.map(|&(_, address)| in_file(address)).collect();
            new.retain(|&address| !self.answers.touch(known.number, address));
            new.sort_unstable();
            new.dedup();
            let is_final = new.is_empty()
                || known.learn(image, &new, context, &mut self.answers, &mut self.notices);

            for mapping in mappings {
                let frames = locations[mapping.index()].iter().map(|&(location, address)| {
                    (location, self.answers.get(known.number, in_file(address)))
                });
                annotator.annotate(mapping, known.is_complete, frames);
            }
            if !is_final {
                new.iter().for_each(|&address| self.answers.forget(known.number, address));
            }
            pause();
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
        std::mem::take(&mut self.notices.untaken)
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

impl KnownImage {
    fn new(number: ImageNumber) -> Self {
        let (index, debug_file) = (ImageIndex::default(), DebugFile::Unsought);
        Self { number, last_call: 0, index, debug_file, is_complete: false }
    }

    /// Adds the answers for `addresses`, and says whether they hold for later windows too.
    fn learn(
        &mut self,
        image: &LoadedImage,
        addresses: &[ElfAddress],
        context: Context<'_>,
        answers: &mut Answers,
        notices: &mut Notices,
    ) -> bool {
        let path = image.path.display();
        let resolved = match self.resolve(image, addresses, context, &mut answers.interner) {
            Ok(resolved) => resolved,
            Err(error) => {
                notices.tell(format!("no function names for {path}: {error}"));
                self.is_complete = false;
                return false;
            }
        };
        // No file anywhere has more to say about the vDSO.
        self.is_complete = resolved.is_complete || matches!(image.kind, ImageKind::Vdso(_));
        match resolved.trouble {
            Some(ImageError::TooLarge) if self.is_complete => notices.tell(format!(
                "falling back from full symbols to names for {path}: its debug info does not fit \
                 the memory budget. Raise PILOTLIGHT_MEMORY_BUDGET for lines and inlined frames"
            )),
            Some(error) => notices.tell(format!("some symbols of {path} are left out: {error}")),
            None if image.kind == ImageKind::Executable && !self.is_complete => {
                notices.tell(format!(
                    "{path} is stripped, so profiles show addresses in place of function names. \
                     In Cargo.toml under [profile.release], set `strip = \"debuginfo\"` for names, \
                     or `strip = false` and `debug = \"limited\"` for lines too. Or resolve them \
                     later with `pilotlight symbolize`, and set PILOTLIGHT_SYMBOLS=none"
                ));
            }
            None => {}
        }
        for (&address, frames) in addresses.iter().zip(resolved.frames) {
            answers.insert(self.number, address, frames);
        }
        resolved.is_final
    }

    fn resolve(
        &mut self,
        image: &LoadedImage,
        addresses: &[ElfAddress],
        context: Context<'_>,
        interner: &mut Interner,
    ) -> Result<Resolved, ImageError> {
        let file = image.open()?;
        let has_enough =
            if context.wants_lines { file.has_dwarf() } else { file.has_symbol_table() };
        let debug = if has_enough { None } else { self.debug_file.open(&file, context) };
        let mut files = ImageFiles { image: file, debug };
        let error = match self.index.resolve(&files, addresses, context, interner) {
            Err(error) if files.debug.take().is_some() => error,
            resolved => return resolved,
        };
        // The debug file failed us, and the image itself may still have names.
        let resolved = self.index.resolve(&files, addresses, context, interner)?;
        let is_final = !matches!(error, ImageError::Changed);
        if is_final {
            self.debug_file = DebugFile::Absent;
        }
        Ok(Resolved { is_final, trouble: Some(error), ..resolved })
    }
}

impl DebugFile {
    /// Searches once, since that can take a checksum of the whole file. A file that was found and
    /// has gone is looked for until it is back.
    fn open(&mut self, image: &ElfFile, context: Context<'_>) -> Option<ElfFile> {
        match self {
            Self::Absent => return None,
            Self::Unsought => {}
            Self::Found(path, stamp) => match ElfFile::open(path).ok()? {
                file if file.stamp() == *stamp => return Some(file),
                _ => {}
            },
        }
        let file =
            context.search.debug_file(image, image.path(), &Reading::new(context.pause, None));
        *self =
            file.as_ref().map_or(Self::Absent, |it| Self::Found(it.path().to_owned(), it.stamp()));
        file
    }
}

impl Notices {
    fn tell(&mut self, notice: String) {
        if self.told.len() < MAX_NOTICES && self.told.insert(notice.clone()) {
            self.untaken.push(notice);
        }
    }
}
