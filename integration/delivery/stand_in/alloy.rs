//! What Grafana Alloy does with a scraped profile on its way to Pyroscope.

use std::collections::HashMap;

use prost::Message;
use pyroscope::encode::r#gen::google::Profile;

use super::{Labels, Window, pprof, pyroscope as server};

/// Alloy subtracts the previous scrape's values of these types.
const CUMULATIVE: [&str; 4] = ["alloc_objects", "alloc_space", "contentions", "delay"];

/// It tells samples apart by their addresses and labels alone.
type Key = (Vec<u64>, Vec<(String, String)>);

/// The scraper of one path.
#[derive(Default)]
pub struct Alloy {
    previous: HashMap<Key, [i64; 4]>,
}

impl Alloy {
    /// What Pyroscope stores of the sample type `wanted`.
    pub fn forward(&mut self, file: &[u8], wanted: &str) -> Result<Window, String> {
        let mut profile = Profile::decode(&*pprof::plain(file)?).map_err(|it| it.to_string())?;
        let string = |index: i64| profile.string_table[index as usize].clone();
        let types = Vec::from_iter(profile.sample_type.iter().map(|it| string(it.r#type)));
        let is_cumulative = Vec::from_iter(types.iter().map(|it| CUMULATIVE.contains(&&**it)));
        if is_cumulative.contains(&true) {
            let mut merged = HashMap::new();
            for sample in std::mem::take(&mut profile.sample) {
                let address = |&id: &u64| profile.location[id as usize - 1].address;
                let labels = sample.label.iter().map(|it| (string(it.key), string(it.str)));
                let key = (sample.location_id.iter().map(address).collect(), labels.collect());
                let (_, sums) = merged.entry(key).or_insert((sample.clone(), [0; 4]));
                sample.value.iter().enumerate().for_each(|(at, value)| sums[at] += value);
            }
            for (key, (mut sample, sums)) in merged {
                let before = self.previous.insert(key, sums).unwrap_or_default();
                for (at, value) in sample.value.iter_mut().enumerate() {
                    *value = sums[at] - if is_cumulative[at] { before[at] } else { 0 };
                }
                profile.sample.extend(sample.value.iter().any(|&it| it != 0).then_some(sample));
            }
        }
        let of_target = ["__name__", "__delta__", "service_name", "instance", "namespace", "pod"];
        let labels = Labels::from(of_target.map(|name| (name.into(), "x".into())));
        let whole = server::accept(&labels, &profile.encode_to_vec())?;
        super::require(whole.charged_bytes <= server::BURST_BYTES, "over the burst size")?;
        let at = types.iter().position(|it| it == wanted).ok_or("no such sample type")?;
        profile.sample_type = vec![profile.sample_type[at]];
        profile.sample.iter_mut().for_each(|sample| sample.value = vec![sample.value[at]]);
        pprof::read(&profile.encode_to_vec())
    }
}
