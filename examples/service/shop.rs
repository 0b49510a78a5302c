//! The service: three routes with different appetites.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use regex::Regex;
use serde_json::{Value, json};

struct Product {
    name: String,
    cents: u64,
}

type Catalog = Arc<[Product]>;

pub fn router() -> Router {
    const COLOURS: [&str; 5] = ["red", "green", "blue", "black", "white"];
    const THINGS: [&str; 7] = ["kettle", "lamp", "stove", "heater", "torch", "candle", "boiler"];
    let product = |n: usize| Product {
        name: format!("{} {} model {n}", COLOURS[n % COLOURS.len()], THINGS[n % THINGS.len()]),
        cents: 500 + (n as u64 * 7919) % 20_000,
    };
    Router::new()
        .route("/search/{word}", get(search))
        .route("/orders", post(order))
        .route("/bestsellers", get(bestsellers))
        .with_state((0..2000).map(product).collect())
}

async fn search(
    State(catalog): State<Catalog>,
    Path(word): Path<String>,
) -> Result<Json<Value>, StatusCode> {
    let pattern = compile_pattern(&word).map_err(|_| StatusCode::BAD_REQUEST)?;
    Ok(Json(find_products(&catalog, &pattern)))
}

// The `inline(never)` attributes keep these functions' names in a build with no debug info.

/// The mistake that the profile reveals: the pattern is compiled anew for every request.
#[inline(never)]
fn compile_pattern(word: &str) -> Result<Regex, regex::Error> {
    let pattern = Regex::new(&format!(r"(?i)\w+ {} model \d+", regex::escape(word)));
    std::hint::black_box(pattern)
}

#[inline(never)]
fn find_products(catalog: &[Product], pattern: &Regex) -> Value {
    let found = catalog.iter().filter(|product| pattern.is_match(&product.name));
    found.take(50).map(|product| json!({ "name": product.name, "cents": product.cents })).collect()
}

async fn order(State(catalog): State<Catalog>, Json(order): Json<Value>) -> Json<Value> {
    Json(price_order(&catalog, &order))
}

#[inline(never)]
fn price_order(catalog: &[Product], order: &Value) -> Value {
    let price = |item: &Value| {
        let product = catalog.iter().find(|product| item["name"] == product.name)?;
        product.cents.checked_mul(item["count"].as_u64()?)
    };
    let items = order["items"].as_array().into_iter().flatten();
    json!({ "cents": items.filter_map(price).fold(0, u64::saturating_add) })
}

async fn bestsellers(State(catalog): State<Catalog>) -> Json<Value> {
    Json(rank_products(&catalog))
}

#[inline(never)]
fn rank_products(catalog: &[Product]) -> Value {
    let ranked: BTreeMap<_, _> =
        catalog.iter().map(|p| ((p.cents % 977, p.name.to_uppercase()), p.cents)).collect();
    ranked
        .iter()
        .take(20)
        .map(|((_, name), cents)| json!({ "name": name, "cents": cents }))
        .collect()
}
