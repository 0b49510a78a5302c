//! Medians and spreads, which the machine's outliers do not move.

/// Measurements of one thing.
pub struct Values(Vec<f64>);

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        Self(values)
    }
}

impl Values {
    /// Not a number if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        let index = (self.0.len() as f64 * share) as usize;
        self.0.get(index).or(self.0.last()).copied().unwrap_or(f64::NAN)
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    /// The median and the quartiles.
    pub fn show(&self, decimals: usize, unit: &str) -> String {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|share| self.quantile(share));
        format!("{median:.decimals$} {unit} ({low:.decimals$} to {high:.decimals$})")
    }

    /// The median, and half the width of its 95% confidence interval.
    pub fn show_change(&self, unit: &str) -> String {
        let reach = (self.0.len() as f64).sqrt().recip();
        let error = (self.quantile(0.5 + reach) - self.quantile(0.5 - reach)) / 2.0;
        format!("{:+.1} ± {error:.1}{unit}", self.median())
    }
}

/// By how many percent `value` is above `base`.
pub fn percent_above(value: f64, base: f64) -> f64 {
    (value / base - 1.0) * 100.0
}
