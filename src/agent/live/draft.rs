//! A profile before it has names: its mappings, addresses and labels.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use foldhash::HashMap;

use super::sample_labels;
use super::stretch::Stretch;
use crate::image::{ImageId, LoadedImage, RuntimeAddress};
use crate::profile::{Builder, Label, LocationId, Mapping, MappingId, Marker, Profile, ValueType};
use crate::ring::Generation;
use crate::stacks::{Chain, Gap, ImageSet, Place, ThreadActivity};

pub(super) struct Draft {
    builder: Builder,
    locations: Locations,
    stack: Vec<LocationId>,
    /// Those of the last sample, which are mostly those of the next too.
    labels: (Place, Vec<Label>),
}

impl Draft {
    /// An empty profile of the time of `stretch`, at whose end `loaded` was.
    pub(super) fn new(
        types: impl IntoIterator<Item = ValueType>,
        (period_type, period): (ValueType, i64),
        stretch: &Stretch,
        loaded: &ImageSet,
    ) -> Self {
        let (mut builder, mut locations) = (Builder::new(types), Locations::default());
        let header = builder.header_mut();
        header.time_nanos =
            nanos(stretch.began.time.duration_since(UNIX_EPOCH).unwrap_or_default());
        header.duration_nanos = nanos(stretch.length());
        (header.period_type, header.period) = (period_type, period);
        // Readers take the first mapping for the program's, whether or not it was sampled.
        if let Some(program) = loaded.images.first()
            && let Some((code, _)) = program.code().next()
        {
            locations.mapping(&mut builder, program, code.start);
        }
        Self { builder, locations, stack: Vec::new(), labels: Default::default() }
    }

    pub(super) fn sample(&mut self, chain: &Chain, place: &Place, values: &[i64]) {
        let Self { builder, locations, stack, labels: last } = self;
        stack.clear();
        stack
            .extend(chain.frames.iter().map(|&frame| locations.get(builder, &chain.images, frame)));
        stack.extend(chain.gap.map(|gap| root(builder, gap)));
        if last.0 != *place {
            *last = (place.clone(), labels(builder, place));
        }
        builder.sample(stack, &last.1, values);
    }

    pub(super) fn comment(&mut self, text: &str) {
        self.builder.header_mut().comments.push(text.into());
    }

    /// Also returns the image of each mapping.
    pub(super) fn finish(self) -> (Profile, Vec<Arc<LoadedImage>>) {
        (self.builder.finish(), self.locations.images)
    }
}

#[derive(Default)]
struct Locations {
    known: HashMap<(Generation, RuntimeAddress), LocationId>,
    mappings: HashMap<(ImageId, RuntimeAddress), MappingId>,
    images: Vec<Arc<LoadedImage>>,
}

impl Locations {
    #[inline]
    fn get(
        &mut self,
        builder: &mut Builder,
        loaded: &ImageSet,
        address: RuntimeAddress,
    ) -> LocationId {
        let known = self.known.get(&(loaded.generation, address)).copied();
        known.unwrap_or_else(|| self.add(builder, loaded, address))
    }

    #[cold]
    fn add(
        &mut self,
        builder: &mut Builder,
        loaded: &ImageSet,
        address: RuntimeAddress,
    ) -> LocationId {
        let mapping =
            loaded.image_at(address).and_then(|image| self.mapping(builder, image, address));
        let location = builder.location(mapping, address.0, &[]);
        self.known.insert((loaded.generation, address), location);
        location
    }

    /// The mapping of the segment that holds `address`.
    fn mapping(
        &mut self,
        builder: &mut Builder,
        image: &Arc<LoadedImage>,
        address: RuntimeAddress,
    ) -> Option<MappingId> {
        /// Readers expect the whole pages that the kernel maps, rather than the segment's own ends.
        const PAGE: u64 = 4096;
        let (code, segment) = image.code().find(|(code, _)| code.contains(&address))?;
        Some(*self.mappings.entry((image.id, code.start)).or_insert_with(|| {
            let lead = (code.start.0 % PAGE).min(segment.offset.0);
            let build_id = image.build_id.as_ref().map(ToString::to_string).unwrap_or_default();
            let mapping = Mapping {
                memory_start: code.start.0 - lead,
                memory_limit: code.end.0.next_multiple_of(PAGE),
                file_offset: segment.offset.0 - lead,
                filename: builder.string(&image.path.to_string_lossy()),
                build_id: builder.string(&build_id),
                ..Mapping::default()
            };
            let id = builder.mapping(mapping);
            // A library that was loaded twice at one address is one mapping.
            if id.index() == self.images.len() {
                self.images.push(image.clone());
            }
            id
        }))
    }
}

fn labels(builder: &mut Builder, place: &Place) -> Vec<Label> {
    let name = place.thread_name.map(|name| name.to_string()).filter(|name| !name.is_empty());
    let name = name.map(|name| builder.text_label(Label::THREAD_NAME, &name));
    let thread = place.thread.map(|thread| builder.id_label(Label::TID, thread.0.into()));
    let cpu = place.cpu.map(|cpu| builder.id_label(Label::CPU, cpu.into()));
    let state = place.activity.map(|activity| match activity {
        ThreadActivity::Running => builder.text_label(Label::STATE, "running"),
        ThreadActivity::Sleeping => builder.text_label(Label::STATE, "sleeping"),
    });
    [name, thread, cpu, state]
        .into_iter()
        .flatten()
        .chain(sample_labels::write(builder, &place.labels))
        .collect()
}

fn root(builder: &mut Builder, gap: Gap) -> LocationId {
    match gap {
        Gap::Truncated => builder.marker(Marker::Truncated),
        Gap::UnwindFailed => builder.marker(Marker::UnwindFailed),
        Gap::Lost => builder.marker(Marker::Lost),
        Gap::Unsampled => builder.marker(Marker::Unsampled),
        Gap::Profiler => builder.frame("[profiler]"),
    }
}

pub(super) fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}
