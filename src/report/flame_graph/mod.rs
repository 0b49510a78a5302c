//! A flame graph as one HTML page that needs no network.
//!
//! `data` reduces the profiles to a call tree and samples on its nodes. The page's scripts weigh
//! that tree again whenever the reader picks a sample type, a label or a time range.

mod data;
mod json;

pub use self::data::FlameGraph;
use super::classes::duration_ratio;
use super::{Classes, Event, Names};
use crate::profile::{Error, ErrorKind, Profile, ValueType};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: &[&str] = &[
    include_str!("format.js"),
    include_str!("model.js"),
    include_str!("flames.js"),
    include_str!("timeline.js"),
    include_str!("page.js"),
];

impl<'a> FlameGraph<'a> {
    /// A graph that opens on the profile's default sample type, under its service's name.
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            base: None,
            title: profile.origin().service.unwrap_or_else(|| "Flame graph".to_owned()),
            sample_index: profile.sample_index(None).unwrap_or(0),
            names: Names::default(),
        }
    }

    /// Folds a profile until the data of its graph is about `most_bytes` at most, which also bounds
    /// the memory that drawing takes. `None` if there is no need.
    #[cfg(feature = "pull")]
    pub(crate) fn fold(profile: &Profile, most_bytes: usize) -> Option<Profile> {
        profile.folded_by(|profile| data::estimate_bytes(profile, most_bytes), most_bytes)
    }

    /// Makes the graph differential: frames are coloured by how they changed since `base`. With
    /// `normalize`, the base is scaled to this profile's duration.
    pub(crate) fn base(self, base: &'a Profile, normalize: bool) -> Result<Self, Error> {
        let classes = |profile| Classes::arrange(&Event::all(profile).collect::<Vec<_>>(), &[]);
        classes(base)?.check_match(&classes(self.profile)?)?;
        let [before, after] = [base, self.profile].map(|profile| profile.header().duration_nanos);
        if normalize && base.sample_types().iter().any(ValueType::is_level) {
            let message = "cannot normalize a heap flame graph: memory in use is not a rate";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let scale = if normalize { duration_ratio(before, after)? } else { 1.0 };
        Ok(Self { base: Some((base, scale)), ..self })
    }

    /// The whole page.
    pub fn to_html(&self) -> String {
        let page =
            PAGE.replacen("/*STYLE*/", STYLE, 1).replacen("/*SCRIPTS*/", &SCRIPTS.concat(), 1);
        // The data goes in last, so that no name in it is taken for a placeholder.
        page.replacen("/*DATA*/", &data::json(self), 1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::profile::Builder;
    use crate::profile::testing::{profile_of, random_profile};

    fn embedded_data(graph: &FlameGraph<'_>) -> Value {
        let page = graph.to_html();
        let (_, after) = page.split_once(r#"id="data">"#).unwrap();
        serde_json::from_str(after.split_once('<').unwrap().0).unwrap()
    }

    #[test]
    fn names_stay_text() {
        let names = ["</script><!--", "\"\\\u{1b}\n\u{2028}", "/*SCRIPTS*/&amp;"];
        let profile = profile_of(&[&format!("{} 1", names.join(" "))]);
        let mut graph = FlameGraph::new(&profile);
        (graph.names, graph.title) = (Names::Full, names[0].into());
        let data = embedded_data(&graph);
        assert_eq!(data["title"], names[0]);
        for name in names {
            assert!(data["names"].as_array().unwrap().contains(&json!(name)), "{name}");
        }
    }

    #[test]
    fn stacks_share_their_common_root() {
        let data = embedded_data(&FlameGraph::new(&profile_of(&["a b 1", "a c 2", "a b t=x 4"])));
        assert_eq!(data["parentDistances"], json!([0, 1, 1, 2]));
        assert_eq!(data["current"]["nodes"], json!([2, 3, 2]));
        assert_eq!(data["current"]["values"], json!([[1, 2, 4]]));
        assert_eq!(data["labelSets"][1]["labels"], json!([["t", "x"]]));
    }

    #[test]
    fn a_base_must_measure_the_same() {
        let (cpu, samples) = (random_profile(1), profile_of(&["a 1"]));
        assert!(FlameGraph::new(&cpu).base(&samples, false).is_err());
        assert!(FlameGraph::new(&samples).base(&samples, true).is_err());
        assert_eq!(embedded_data(&FlameGraph::new(&cpu).base(&cpu, true).unwrap())["baseScale"], 1);
    }

    #[test]
    fn an_empty_profile_gives_a_page() {
        assert_eq!(embedded_data(&FlameGraph::new(&Builder::new([]).finish()))["types"], json!([]));
    }
}
