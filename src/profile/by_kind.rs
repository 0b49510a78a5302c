//! A place for each kind of profile. A map would add 10 kB of code to the user's program for each use.

use std::ops::{Index, IndexMut};

use super::Kind;

pub(crate) struct ByKind<T>([Option<T>; Kind::ALL.len()]);

impl<T> Default for ByKind<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| None))
    }
}

impl<T> ByKind<T> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Kind, &T)> {
        Kind::ALL.iter().zip(&self.0).filter_map(|(&kind, place)| Some((kind, place.as_ref()?)))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (Kind, &mut T)> {
        Kind::ALL.iter().zip(&mut self.0).filter_map(|(&kind, place)| Some((kind, place.as_mut()?)))
    }
}

impl<T> Index<Kind> for ByKind<T> {
    type Output = Option<T>;

    fn index(&self, kind: Kind) -> &Option<T> {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<Kind> for ByKind<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut Option<T> {
        &mut self.0[kind as usize]
    }
}
