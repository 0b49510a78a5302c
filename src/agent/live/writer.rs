//! Turns a stretch of samples into a profile: mappings and locations, then names, then pruning.

use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use foldhash::HashMap;

use super::stretch::Stretch;
use crate::agent::config::Config;
use crate::diagnostics::Notices;
use crate::image::{ImageId, LoadedImage, RuntimeAddress};
use crate::profile::{
    Builder, Kind, Label, LocationId, Mapping, MappingId, Marker, Origin, Profile, Pruner,
    ValueType,
};
use crate::ring::Generation;
use crate::sampler::{Gap, ImageSet, Place};
use crate::symbolize::Symbolizer;

pub(super) struct Writer {
    period: Duration,
    origin: Origin,
    pruner: Pruner,
    symbolizer: Symbolizer,
    notices: Arc<Notices>,
}

impl Writer {
    pub(super) fn new(config: &Config, period: Duration, notices: Arc<Notices>) -> Self {
        let origin = Origin {
            service: Some(config.service.clone()),
            kind: Some(Kind::Cpu),
            pid: Some(std::process::id()),
            labels: config.labels.clone(),
            dump: None,
        };
        let symbolizer = Symbolizer::new(config.symbols, config.memory_budget as u64);
        Self { period, origin, pruner: config.pruner.clone(), symbolizer, notices }
    }

    /// Addresses whose lines have not been found by `deadline` get only their functions' names.
    pub(super) fn profile(
        &mut self,
        stretch: &Stretch,
        deadline: Option<Instant>,
        keep_up: &mut dyn FnMut(),
    ) -> Profile {
        let (mut profile, images) = self.unnamed(stretch);
        self.symbolizer.symbolize_by(deadline, &mut profile, &images, keep_up);
        self.symbolizer.take_notices().iter().for_each(|notice| self.notices.warn(notice));
        if !self.pruner.is_empty() {
            profile = profile.prune(&self.pruner);
        }
        profile.set_origin(&self.origin);
        profile
    }

    /// Also returns the image of each mapping.
    fn unnamed(&self, stretch: &Stretch) -> (Profile, Vec<Arc<LoadedImage>>) {
        let cpu_type = ValueType::new("cpu", "nanoseconds");
        let mut builder = Builder::new([ValueType::new("samples", "count"), cpu_type.clone()]);
        let header = builder.header_mut();
        header.time_nanos =
            nanos(stretch.began.time.duration_since(UNIX_EPOCH).unwrap_or_default());
        header.duration_nanos = nanos(stretch.length());
        (header.period_type, header.period) = (cpu_type, nanos(self.period));

        let mut locations = Locations::default();
        // Readers take the first mapping for the program's, whether or not it was sampled.
        if let Some(program) = stretch.tally.loaded.images.first()
            && let Some((code, _)) = program.code().next()
        {
            locations.mapping(&mut builder, program, code.start);
        }
        // Time that is no whole number of periods is rounded so that the errors do not add up.
        let periods = |cpu: Duration| cpu.div_duration_f64(self.period).round() as i64;
        let (mut total, mut stack) = (Duration::ZERO, Vec::new());
        for (chain, place, cpu) in stretch.tally.entries() {
            stack.clear();
            stack.extend(
                chain.frames.iter().map(|&frame| locations.get(&mut builder, &chain.images, frame)),
            );
            stack.extend(chain.gap.map(|gap| builder.marker(marker(gap))));
            let labels = labels(&mut builder, place);
            builder.sample(&stack, &labels, &[periods(total + cpu) - periods(total), nanos(cpu)]);
            total += cpu;
        }
        (builder.finish(), locations.images)
    }
}

#[derive(Default)]
struct Locations {
    known: HashMap<(Generation, RuntimeAddress), LocationId>,
    mappings: HashMap<(ImageId, RuntimeAddress), MappingId>,
    images: Vec<Arc<LoadedImage>>,
}

impl Locations {
    fn get(
        &mut self,
        builder: &mut Builder,
        loaded: &ImageSet,
        address: RuntimeAddress,
    ) -> LocationId {
        if let Some(&location) = self.known.get(&(loaded.generation, address)) {
            return location;
        }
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
    [name, thread, cpu].into_iter().flatten().collect()
}

fn marker(gap: Gap) -> Marker {
    match gap {
        Gap::Truncated => Marker::Truncated,
        Gap::UnwindFailed => Marker::UnwindFailed,
        Gap::Lost => Marker::Lost,
        Gap::Unsampled => Marker::Unsampled,
    }
}

fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}
