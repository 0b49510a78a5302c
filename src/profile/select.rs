//! Choosing among a profile's sample types.

use std::num::{IntErrorKind, ParseIntError};

use super::{Builder, Error, ErrorKind, Importer, Profile, Sample};

impl Profile {
    /// The position of the sample type that `selector` means, by the rules of Go's pprof.
    ///
    /// An integer is a position. Other text is a name, and `inuse_space` also finds `space`. With
    /// no selector it is the profile's default type, or else the last.
    ///
    /// # Errors
    ///
    /// If there is no such type. The message lists those that there are.
    pub fn sample_index(&self, selector: Option<&str>) -> Result<usize, Error> {
        let refuse = |message| Error::new(ErrorKind::InvalidArgument, message);
        let names = || self.sample_types.iter().map(|each| each.name.as_str());
        let Some(last) = self.sample_types.len().checked_sub(1) else {
            return Err(refuse("the profile has no sample types".to_owned()));
        };
        let Some(selector) = selector.filter(|selector| !selector.is_empty()) else {
            let default = &self.header.default_sample_type;
            return Ok(names()
                .position(|name| !name.is_empty() && name == default)
                .unwrap_or(last));
        };
        match selector.parse::<i64>().as_ref().map_err(ParseIntError::kind) {
            Ok(&index) if (0..=last as i64).contains(&index) => Ok(index as usize),
            Ok(_) | Err(IntErrorKind::PosOverflow | IntErrorKind::NegOverflow) => {
                Err(refuse(format!("sample index {selector} is outside the range 0 to {last}")))
            }
            Err(_) => {
                let legacy = selector.strip_prefix("inuse_").unwrap_or(selector);
                names().position(|name| name == selector || name == legacy).ok_or_else(|| {
                    let names = names().collect::<Vec<_>>().join(", ");
                    refuse(format!("no sample type `{selector}`; the profile has {names}"))
                })
            }
        }
    }

    /// A profile of these samples, with only the sample types at these positions. Samples left with
    /// only zeroes vanish.
    pub(crate) fn select<'a>(
        &self,
        samples: impl Iterator<Item = Sample<'a>>,
        types: &[usize],
    ) -> Self {
        let mut builder = Builder::new(types.iter().map(|&at| self.sample_types[at].clone()));
        *builder.header_mut() = self.header.clone();
        if types.iter().all(|&at| self.sample_types[at].name != self.header.default_sample_type) {
            builder.header_mut().default_sample_type.clear();
        }
        let mut importer = Importer::new(self, &mut builder);
        for sample in samples {
            let values = &Vec::from_iter(types.iter().map(|&at| sample.values[at]));
            if values.iter().any(|&value| value != 0) {
                importer.sample(Sample { values, ..sample });
            }
        }
        builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::ValueType;

    fn index(types: &[&str], default: &str, selector: Option<&str>) -> Result<usize, String> {
        let mut builder = Builder::new(types.iter().map(|name| ValueType::new(*name, "count")));
        builder.header_mut().default_sample_type = default.into();
        builder.finish().sample_index(selector).map_err(|error| error.to_string())
    }

    #[test]
    fn follows_the_rules() {
        let types = ["space", "inuse_space", "objects"];
        assert_eq!(index(&types, "", None), Ok(2));
        assert_eq!(index(&types, "inuse_space", None), Ok(1));
        assert_eq!(index(&types, "gone", None), Ok(2));
        assert_eq!(index(&types, "objects", Some("1")), Ok(1));
        assert_eq!(index(&types, "", Some("inuse_objects")), Ok(2));
        assert_eq!(index(&types, "", Some("inuse_space")), Ok(0));
    }

    #[test]
    fn an_error_says_what_there_is() {
        for selector in ["2", "-1", "99999999999999999999"] {
            let message = format!("sample index {selector} is outside the range 0 to 1");
            assert_eq!(index(&["a", "b"], "", Some(selector)), Err(message));
        }
        let message = "no sample type `c`; the profile has a, b";
        assert_eq!(index(&["a", "b"], "", Some("c")), Err(message.into()));
        assert_eq!(index(&[], "", None), Err("the profile has no sample types".into()));
    }
}
