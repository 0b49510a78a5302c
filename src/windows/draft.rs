//! A profile before it has names: its mappings, addresses and labels.

use std::sync::Arc;

use foldhash::HashMap;

use crate::image::{ImageId, LoadedImage, RuntimeAddress};
use crate::profile::{Builder, Header, Label, LocationId, Mapping, MappingId, Profile, ValueType};
use crate::tally::{RunState, Site, Stack};

pub(super) struct Draft {
    builder: Builder,
    locations: Locations,
    stack: Vec<LocationId>,
    /// Those of each site, with its stack left out.
    labels: HashMap<Site, Vec<Label>>,
}

impl Draft {
    pub(super) fn new(types: Vec<ValueType>, program: Option<&Arc<LoadedImage>>) -> Self {
        let (mut builder, mut locations) = (Builder::new(types), Locations::default());
        // Readers take the first mapping for the program's, whether or not it was sampled.
        if let Some(program) = program
            && let Some((code, _)) = program.code().next()
        {
            locations.mapping(&mut builder, program, code.start);
        }
        Self { builder, locations, stack: Vec::new(), labels: HashMap::default() }
    }

    pub(super) fn header_mut(&mut self) -> &mut Header {
        self.builder.header_mut()
    }

    pub(super) fn sample(&mut self, site: &Site, values: &[i64]) {
        let Self { builder, locations, stack, labels } = self;
        stack.clear();
        stack.extend(site.stack.frames().iter().map(|&at| locations.get(builder, &site.stack, at)));
        stack.extend(site.stack.marker().map(|marker| builder.marker(marker)));
        stack.extend(site.stack.is_profiler().then(|| builder.frame("[profiler]")));
        let rest = Site { stack: Stack::default(), labels: site.labels.clone(), ..*site };
        let labels = labels.entry(rest).or_insert_with(|| labels_of(builder, site));
        builder.sample(stack, labels, values);
    }

    /// Also returns the image of each mapping.
    pub(super) fn finish(self) -> (Profile, Vec<Arc<LoadedImage>>) {
        (self.builder.finish(), self.locations.images)
    }
}

#[derive(Default)]
struct Locations {
    /// What each address was last found to be, and in which image.
    known: HashMap<RuntimeAddress, (ImageId, LocationId)>,
    mappings: HashMap<(ImageId, RuntimeAddress), MappingId>,
    images: Vec<Arc<LoadedImage>>,
}

impl Locations {
    #[inline]
    fn get(&mut self, builder: &mut Builder, stack: &Stack, address: RuntimeAddress) -> LocationId {
        match self.known.get(&address) {
            Some(&(image, location)) if stack.runs_through(image) => location,
            _ => self.add(builder, stack.image_at(address), address),
        }
    }

    #[cold]
    fn add(
        &mut self,
        builder: &mut Builder,
        image: Option<&Arc<LoadedImage>>,
        address: RuntimeAddress,
    ) -> LocationId {
        let mapping = image.and_then(|image| self.mapping(builder, image, address));
        let location = builder.location(mapping, address.0, &[]);
        self.known.extend(image.map(|image| (address, (image.id, location))));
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

fn labels_of(builder: &mut Builder, site: &Site) -> Vec<Label> {
    let name = site.thread_name.map(|name| name.to_string()).filter(|name| !name.is_empty());
    let mut labels = Vec::from_iter(name.map(|name| builder.text_label(Label::THREAD_NAME, &name)));
    labels.extend(site.thread.map(|thread| builder.id_label(Label::TID, thread.0.into())));
    labels.extend(site.cpu.map(|cpu| builder.id_label(Label::CPU, cpu.into())));
    labels.extend(site.state.map(|state| match state {
        RunState::Running => builder.text_label(Label::STATE, "running"),
        RunState::Sleeping => builder.text_label(Label::STATE, "sleeping"),
        RunState::Waiting => builder.text_label(Label::STATE, "waiting"),
        RunState::Ready => builder.text_label(Label::STATE, "ready"),
    }));
    labels.extend(site.age_seconds.map(|age| {
        Label::number(builder.string(Label::WAIT_AGE), age.into(), builder.string("seconds"))
    }));
    if let Some((trace, span)) = site.labels.span_ids() {
        labels.push(builder.text_label(Label::SPAN_ID, &format!("{span:016x}")));
        labels.extend(
            (trace != 0).then(|| builder.text_label(Label::TRACE_ID, &format!("{trace:032x}"))),
        );
    }
    for (key, value) in site.labels.iter() {
        let renamed = Label::RESERVED.contains(&key).then(|| format!("user_{key}"));
        let label = builder.text_label(renamed.as_deref().unwrap_or(key), value);
        if labels.iter().all(|earlier| earlier.key != label.key) {
            labels.push(label);
        }
    }
    labels
}
