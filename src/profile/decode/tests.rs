use prost::Message;

use super::*;
use crate::profile::testing::{contents, random_profile, stacks};
use crate::profile::wire::{self, table};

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

#[cfg(feature = "cli")]
#[test]
fn the_time_is_known_from_the_start_of_a_file() {
    let profile = random_profile(3);
    for file in [profile.encode(), profile.encode_gzip()] {
        assert_eq!(Profile::peek_time_range(&file[..300]), profile.header().time_range());
    }
    assert_eq!(Profile::peek_time_range(b"main;parse 3"), None);
}

#[test]
fn every_truncation_is_refused() {
    let profile = random_profile(5);
    for file in [profile.encode(), profile.encode_gzip()] {
        for length in 0..file.len() {
            let error = Profile::decode(&file[..length]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Malformed, "{length} bytes: {error}");
            #[cfg(feature = "cli")]
            assert!(Profile::decode_any(&file[..length]).is_err(), "{length} bytes");
        }
    }
}

#[test]
fn a_damaged_file_is_refused_or_valid() {
    let mut random = fastrand::Rng::with_seed(1);
    let file = random_profile(7).encode();
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut damaged = file.clone();
        damaged[random.usize(..file.len())] = random.u8(..);
        if let Ok(profile) = Profile::decode(&damaged) {
            assert_eq!(profile.validate(), Ok(()));
            assert_eq!(Profile::merge([&profile]).unwrap().validate(), Ok(()));
            accepted += 1;
        }
    }
    assert!((100..2900).contains(&accepted), "{accepted}");
}

fn entry(table: u32, message: &impl Message) -> Vec<u8> {
    [vec![(table << 3 | 2) as u8], message.encode_length_delimited_to_vec()].concat()
}

/// One sample type, and the strings `` and `f`.
const PREAMBLE: &[u8] = b"\x0a\x02\x08\x01\x32\x00\x32\x01f";

fn function(id: u64, name: u64) -> Vec<u8> {
    entry(table::FUNCTION, &wire::Function { id, name, ..Default::default() })
}

fn location(id: u64, function_id: u64) -> Vec<u8> {
    let lines = vec![wire::Line { function_id, ..Default::default() }];
    entry(table::LOCATION, &wire::Location { id, mapping_id: 99, lines, ..Default::default() })
}

fn sample(location_ids: Vec<u64>, values: Vec<i64>) -> Vec<u8> {
    entry(table::SAMPLE, &wire::Sample { location_ids, values, labels: Vec::new() })
}

#[test]
fn reads_what_other_writers_may_write() {
    let unpacked_sample = b"\x12\x06\x08\x07\x08\x01\x10\x05".to_vec();
    let unknown_field = b"\xa2\x06\x02hi".to_vec();
    let not_utf8 = b"\x32\x02g\xff".to_vec();
    let file = [
        unpacked_sample,
        location(1, u64::MAX),
        location(7, 1),
        unknown_field,
        function(u64::MAX, 1),
        function(1, 2),
        PREAMBLE.to_vec(),
        not_utf8,
    ];
    assert_eq!(stacks(&Profile::decode(&file.concat()).unwrap()), ["f g\u{fffd} 5"]);
}

#[test]
fn location_ids_may_have_any_length() {
    let ids = [127, 128, (1 << 14) - 1, 1 << 14, (1 << 21) - 1, 1 << 21, u64::MAX];
    for count in 0..=ids.len() {
        let locations = ids.map(|id| location(id, 1)).concat();
        let file = [PREAMBLE, &function(1, 1), &locations, &sample(ids[..count].into(), vec![1])];
        let profile = Profile::decode(&file.concat()).unwrap();
        assert!(profile.sample(0).stack.iter().map(|id| id.index()).eq(0..count));
    }
}

#[test]
fn names_the_broken_invariant() {
    for (rest, fault) in [
        (function(0, 1), "a function has the id 0"),
        ([function(4, 1), function(4, 1)].concat(), "two functions have the id 4"),
        (function(1, 2), "it refers to string 2, which it does not have"),
        (location(1, 0), "it refers to function 0, which it does not have"),
        (sample(vec![3], vec![1]), "it refers to location 3, which it does not have"),
        (sample(vec![], vec![1, 2]), "a sample has 2 values for 1 sample types"),
        (b"\x48\x01\x48\x02".to_vec(), "several profiles were concatenated; merge them"),
    ] {
        let error = Profile::decode(&[PREAMBLE, &rest].concat()).unwrap_err();
        assert_eq!(error.to_string(), format!("invalid profile: {fault}"));
    }
}

#[test]
fn absurd_sizes_are_refused_at_their_limits() {
    let lines = (0..100_000).map(|_| wire::Line { function_id: 1, ..Default::default() }).collect();
    let deep = entry(table::LOCATION, &wire::Location { id: 1, lines, ..Default::default() });
    let long_string = [b"\x32\x80\x80\x01".to_vec(), vec![b'x'; 1 << 14]].concat();
    for (rest, limit) in [
        (b"\x32\x00".repeat(10_000_000), "10000000 strings"),
        (sample(vec![1; 1 << 20], vec![1]), "1 MiB in one of its samples"),
        (b"\x0a\x00".repeat(256), "256 sample types"),
        ([long_string, b"\x68\x02".repeat(100)].concat(), "1 MiB in the header"),
        ([function(1, 1), deep, sample(vec![1; 6000], vec![1])].concat(), "500000000 frames"),
    ] {
        let error = Profile::decode(&[PREAMBLE, &rest].concat()).unwrap_err();
        assert_eq!(error.to_string(), format!("too large: more than the limit of {limit}"));
    }
}
