//! Symbolizes stored profiles, from whatever copies of their images can be found.

mod find;
mod layout;
mod report;

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fmt, io};

pub use report::{ImageReport, Outcome};

use self::find::{Finder, ImageSpec};
use self::layout::Layout;
use super::annotate::{annotate, locations_by_mapping};
use super::budget::Budget;
use super::cache::{AddressCache, ImageNumber};
use super::index::ImageIndex;
use super::inputs::{ImageFiles, LookupOptions};
use crate::image::{ClosedFile, ElfAddress, ElfFile, ImageError, Result};
use crate::profile::{LocationId, Mapping, Profile};

/// Well under the usual limit of 1,024 open files.
const MAX_OPEN_IMAGES: usize = 200;

/// Gives stored profiles the functions, lines and inlined frames that they lack.
///
/// It regroups addresses by image, across all the profiles that it is shown, so that each image is
/// searched for and opened once and each address is looked up once. A file is used only if it has
/// the build id that the profile records.
///
/// ```no_run
/// use pilotlight::profile::Profile;
/// use pilotlight::symbolize::Resolver;
///
/// let mut profile = Profile::decode(&std::fs::read("cpu.pb.gz")?)?;
/// let mut resolver = Resolver::new().debug_dir("artifacts");
/// resolver.resolve(&mut profile);
/// for image in resolver.images() {
///     println!("{image}");
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Resolver {
    finder: Finder,
    budget: Budget,
    numbers: HashMap<ImageSpec, usize>,
    images: Vec<Image>,
    /// How often an image has been opened.
    opened: usize,
    cache: AddressCache,
}

struct Image {
    report: ImageReport,
    files: Files,
    index: ImageIndex,
    is_complete: bool,
}

enum Files {
    Unusable,
    Open(Box<ImageFiles>),
    /// Closed to make room for others.
    Closed(ClosedFile, Option<ClosedFile>),
}

impl Resolver {
    /// Looks where a profile says that each image was, beside that, and in `/usr/lib/debug`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes `root` for the `/` of the profiled machine: an unpacked container image, say.
    #[must_use]
    pub fn archive(mut self, root: impl Into<PathBuf>) -> Self {
        self.finder.search.root = Some(root.into());
        self
    }

    /// Also looks in this folder, at any depth, by file name and by build id. It may be a single
    /// file instead. Call it once for each.
    #[must_use]
    pub fn debug_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.finder.search.add_folder(folder.into());
        self
    }

    /// Asks `fetch` for the debug file of an image that has none on this machine, once an image.
    /// It is given the build id in hexadecimal, and returns where it has put the file, or `None`
    /// if there is no such file. This is the place for a debuginfod client or an artifact store.
    #[must_use]
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub(crate) fn fetch_with(
        mut self,
        fetch: impl FnMut(&str) -> io::Result<Option<PathBuf>> + Send + 'static,
    ) -> Self {
        self.finder.fetch = Some(Box::new(fetch));
        self
    }

    /// Resolves the locations that have no source file yet. Samples never change, and a location
    /// whose image is not to be had stays as it is: [`images`](Self::images) says why.
    pub fn resolve(&mut self, profile: &mut Profile) {
        let has_file = |&(id, _): &(LocationId, u64)| {
            let mut lines = profile.location(id).lines.iter();
            lines.any(|line| !profile.string(profile.function(line.function).filename).is_empty())
        };
        let mut work = Vec::new();
        for (id, mut locations) in
            locations_by_mapping(profile, profile.locations().map(|(id, _)| id))
        {
            let mapping = profile.mapping(id);
            locations.retain(|location| !mapping.has_line_numbers && !has_file(location));
            if let Some(wanted) = ImageSpec::of(profile, mapping).filter(|_| !locations.is_empty())
            {
                work.push((id, *mapping, wanted, locations));
            }
        }
        let mut editor = profile.edit_symbols();
        for (id, mapping, wanted, locations) in work {
            let number = self.find(wanted, &mapping);
            let image = &mut self.images[number];
            let number = ImageNumber(number as u64);
            let addresses = locations.iter().map(|&(_, address)| address);
            let (budget, search) = (&self.budget, &self.finder.search);
            let options = LookupOptions { budget, search, wants_lines: true, deadline: None };
            match image.look_up(number, &mapping, addresses, options, &mut self.cache) {
                Ok(Some(addresses)) => {
                    let cached =
                        |it: Option<_>| it.map_or(&[][..], |it| self.cache.get(number, it));
                    let frames =
                        locations.iter().zip(addresses).map(|(&(id, _), it)| (id, cached(it)));
                    annotate(&mut editor, &mut Default::default(), id, image.is_complete, frames);
                    editor.mapping_mut(id).has_functions |= image.is_complete;
                }
                Ok(None) => {}
                Err(error) => {
                    image.report.fail(&error);
                    image.files = Files::Unusable;
                }
            }
            image.report.is_needed |= !mapping.has_functions;
        }
        self.cache.trim(self.budget.cache);
    }

    /// What became of each image that had addresses to resolve, in the order they were first met.
    pub fn images(&self) -> impl ExactSizeIterator<Item = &ImageReport> {
        self.images.iter().map(|image| &image.report)
    }

    fn find(&mut self, wanted: ImageSpec, mapping: &Mapping) -> usize {
        let known = self.numbers.get(&wanted).copied();
        if known.is_none_or(|number| matches!(self.images[number].files, Files::Closed(..))) {
            self.make_room();
        }
        known.unwrap_or_else(|| {
            let (report, files) = self.finder.find(&wanted, mapping);
            let files = files.map_or(Files::Unusable, |files| Files::Open(Box::new(files)));
            self.images.push(Image {
                report,
                files,
                index: ImageIndex::default(),
                is_complete: false,
            });
            *self.numbers.entry(wanted).or_insert(self.images.len() - 1)
        })
    }

    fn make_room(&mut self) {
        self.opened += 1;
        if self.opened.is_multiple_of(MAX_OPEN_IMAGES) {
            for image in &mut self.images {
                if let Files::Open(files) = &image.files {
                    let debug = files.debug.as_ref().map(ElfFile::closed);
                    image.files = Files::Closed(files.image.closed(), debug);
                    image.index = ImageIndex::default();
                }
            }
        }
    }
}

impl Image {
    /// Puts the frames of these runtime addresses in the cache, and returns where they are in the
    /// image. `None` if the image is not to be had.
    fn look_up(
        &mut self,
        number: ImageNumber,
        mapping: &Mapping,
        addresses: impl Iterator<Item = u64>,
        options: LookupOptions<'_>,
        cache: &mut AddressCache,
    ) -> Result<Option<Vec<Option<ElfAddress>>>> {
        if let Files::Closed(image, debug) = &self.files {
            let debug = debug.as_ref().map(ClosedFile::open).transpose()?;
            self.files = Files::Open(Box::new(ImageFiles { image: image.open()?, debug }));
        }
        let Files::Open(files) = &self.files else { return Ok(None) };
        let layout = Layout::of(&files.image, mapping).ok_or(ImageError::OtherBuild)?;
        let addresses: Vec<_> = addresses.map(|address| layout.address(address)).collect();
        let new = cache.missing(number, addresses.iter().flatten().copied());
        if !new.is_empty() {
            let resolved = self.index.resolve(files, &new, options, &mut cache.interner)?;
            self.is_complete = resolved.is_complete;
            self.report.note(&resolved);
            resolved.frames.into_iter().for_each(|(at, frames)| cache.insert(number, at, frames));
        }
        Ok(Some(addresses))
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver").field("images", &self.images.len()).finish_non_exhaustive()
    }
}
