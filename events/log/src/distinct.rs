use std::collections::HashMap;
use std::hash::Hash;

/// Each value once, as an array that a statement can refer into.
#[derive(Default)]
pub struct Distinct<T> {
    pub values: Vec<T>,
    places: HashMap<T, i32>,
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    /// Counted from 1, as in SQL.
    pub fn place_of(&mut self, value: T) -> i32 {
        *self.places.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() as i32
        })
    }
}
