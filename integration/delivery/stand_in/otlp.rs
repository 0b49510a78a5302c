//! An OTLP/HTTP receiver of profiles that insists on the specification's rules, and stores them as
//! Pyroscope does.

use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development::{self as wire, ProfilesDictionary};
use prost::Message;

use super::{Labels, Request, Response, Sample, Window, converted, pyroscope, require};

const CONTENT_TYPE: &str = "application/x-protobuf";

/// Pyroscope's own, on each series.
const ADDED_LABELS: [&str; 6] =
    ["__name__", "__delta__", "__otel__", "otel.scope.name", "otel.scope.version", "service_name"];

fn entry<T: Default + PartialEq>(table: &[T], index: i32) -> Result<&T, String> {
    require(table.first() == Some(&T::default()), "a table lacks its zero value")?;
    table.get(index as usize).ok_or_else(|| format!("dangling index {index}"))
}

fn text(value: &Option<AnyValue>) -> Result<String, String> {
    match value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => Ok(text.clone()),
        Some(Value::IntValue(number)) => Ok(number.to_string()),
        other => Err(format!("unreadable attribute {other:?}")),
    }
}

pub fn receive(request: &Request) -> Result<Vec<Window>, String> {
    let message = ExportProfilesServiceRequest::decode(&*request.content(CONTENT_TYPE)?);
    let message = message.map_err(|error| error.to_string())?;
    let dictionary = Dictionary(message.dictionary.ok_or("missing dictionary")?);
    let mut windows = Vec::new();
    for resource in message.resource_profiles {
        let attributes = resource.resource.ok_or("missing resource")?.attributes;
        let labels = attributes.iter().map(|pair| Ok((pair.key.clone(), text(&pair.value)?)));
        let labels = labels.collect::<Result<Labels, String>>()?;
        require(labels.len() == attributes.len(), "duplicate resource attribute")?;
        require(ADDED_LABELS.iter().all(|&it| !labels.contains_key(it)), "duplicate label name")?;
        for scope in resource.scope_profiles {
            require(scope.scope.is_some_and(|scope| !scope.name.is_empty()), "missing scope")?;
            for profile in scope.profiles {
                let mut window = Window { labels: labels.clone(), ..dictionary.window(&profile)? };
                window.charged_bytes = converted::bytes(&profile, &window.samples, &dictionary.0)
                    + pyroscope::label_bytes(&labels);
                pyroscope::check_limits(&window, ADDED_LABELS.len())?;
                windows.push(window);
            }
        }
    }
    Ok(windows)
}

struct Dictionary(ProfilesDictionary);

impl Dictionary {
    fn string(&self, index: i32) -> Result<String, String> {
        entry(&self.0.string_table, index).cloned()
    }

    fn attributes(&self, indices: &[i32]) -> Result<Labels, String> {
        let mut labels = Labels::new();
        for &index in indices {
            let attribute = entry(&self.0.attribute_table, index)?;
            let earlier =
                labels.insert(self.string(attribute.key_strindex)?, text(&attribute.value)?);
            require(earlier.is_none(), "duplicate attribute")?;
        }
        Ok(labels)
    }

    fn window(&self, profile: &wire::Profile) -> Result<Window, String> {
        require(!profile.samples.is_empty(), "a profile without samples")?;
        require(profile.period > 0, "no period")?;
        require(matches!(profile.profile_id.len(), 0 | 16), "a bad profile id")?;
        let mut names = Vec::new();
        for of in [profile.sample_type, profile.period_type] {
            let of = of.ok_or("a type is missing")?;
            names.extend([self.string(of.type_strindex)?, self.string(of.unit_strindex)?]);
        }
        let is_moment = names[0].starts_with("inuse_") || names[0] == "open_waits";
        require((profile.duration_nano == 0) == is_moment, "only a moment has no duration")?;
        // Only counts of CPU samples become `process_cpu`. All else is named after its period's type.
        let (name, profile_type, scale) = match &*names.join(":") {
            "samples:count:cpu:nanoseconds" => {
                ("process_cpu", "cpu:nanoseconds:cpu:nanoseconds".into(), profile.period)
            }
            other => (&*names[2], other.into(), 1),
        };
        let mut window = Window {
            name: name.into(),
            profile_type,
            start_nanos: profile.time_unix_nano as i64,
            duration_nanos: profile.duration_nano as i64,
            ..Window::default()
        };
        for sample in &profile.samples {
            let sample = self.sample(sample, &mut window)?;
            window.samples.push(Sample { cpu_nanos: sample.cpu_nanos * scale, ..sample });
        }
        Ok(window)
    }

    fn sample(&self, sample: &wire::Sample, window: &mut Window) -> Result<Sample, String> {
        let &[cpu_nanos] = &sample.values[..] else { return Err("one value a sample".into()) };
        let link = entry(&self.0.link_table, sample.link_index)?;
        let has_ids = (link.trace_id.len(), link.span_id.len()) == (16, 8);
        require(has_ids || sample.link_index == 0, "a malformed link")?;
        let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect();
        let link = has_ids.then(|| (hex(&link.trace_id), hex(&link.span_id)));
        let mut functions = Vec::new();
        for &index in &entry(&self.0.stack_table, sample.stack_index)?.location_indices {
            require(index != 0, "a stack holds the zero location")?;
            let location = entry(&self.0.location_table, index)?;
            let mapping = entry(&self.0.mapping_table, location.mapping_index)?;
            let ids = self.attributes(&mapping.attribute_indices)?;
            let has_id = ids.keys().any(|key| key.starts_with("process.executable.build_id."));
            require(has_id || location.mapping_index == 0, "a mapping without a build id")?;
            window.images.insert(self.string(mapping.filename_strindex)?, ids);
            let frame_type =
                self.attributes(&location.attribute_indices)?.remove("profile.frame.type");
            for line in &location.lines {
                let function = entry(&self.0.function_table, line.function_index)?;
                require(function.name_strindex != 0, "a function without a name")?;
                let name = self.string(function.name_strindex)?;
                window.frame_types.extend(frame_type.clone().map(|it| (name.clone(), it)));
                functions.push(name);
            }
        }
        let labels = self.attributes(&sample.attribute_indices)?;
        require(!labels.contains_key("span_id"), "a span as an attribute makes a series")?;
        Ok(Sample { functions, labels, link, cpu_nanos })
    }
}

/// An error's body is a `google.rpc.Status`, whose message is field 2.
pub fn reply(refusal: Option<&str>) -> Response {
    let Some(reason) = refusal else { return Response::new(200).body(CONTENT_TYPE, "") };
    let mut status = Vec::new();
    prost::encoding::string::encode(2, &reason.to_owned(), &mut status);
    Response::new(400).body(CONTENT_TYPE, status)
}
