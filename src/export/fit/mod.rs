//! Fitting a profile to a collector's rules and limits, with its totals unchanged. It is the same for a
//! window that is pushed and for a profile that a scraper passes on.

mod fitting;
pub(super) mod labels;
mod relabel;
#[cfg(feature = "pull")]
mod scrape;
mod series;

#[cfg(feature = "pull")]
pub(crate) use scrape::ScrapeFitter;
#[cfg(feature = "push")]
pub(super) use {fitting::Fitting, relabel::Relabeller};
