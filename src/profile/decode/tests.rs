use super::*;
use crate::profile::testing::{contents, random_profile};

#[test]
fn random_profiles_survive_the_round_trip() {
    for seed in 0..200 {
        let profile = random_profile(seed);
        for file in [profile.encode(), profile.encode_gzip()] {
            let decoded = Profile::decode(&file).unwrap();
            assert_eq!(decoded.validate(), Ok(()));
            assert_eq!(decoded.header(), profile.header(), "seed {seed}");
            assert_eq!(decoded.sample_types(), profile.sample_types(), "seed {seed}");
            assert_eq!(contents(&decoded), contents(&profile), "seed {seed}");
            assert_eq!(decoded.encode(), profile.encode(), "seed {seed}");
        }
    }
}
