//! The read-only HTTP interface.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::middleware::map_response;
use axum::response::IntoResponse;
use axum::routing::get;

use super::gate::Gate;
use super::page;
use crate::metrics::{self, GateView};
use crate::model::Time;

#[derive(Clone)]
pub struct Site {
    pub gates: Vec<Arc<Gate>>,
    pub watchdog: Duration,
}

impl Site {
    pub fn views(&self) -> Vec<GateView> {
        self.gates.iter().map(|gate| gate.view()).collect()
    }
}

pub fn router(site: Site) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(liveness))
        .route("/readyz", get(readiness))
        .merge(page::routes())
        .layer(map_response(page::guard))
        .with_state(site)
}

async fn scrape(State(site): State<Site>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], metrics::render(&site.views(), Time::now()))
}

/// Fails only for what a restart cures, and so never for a dependency's outage.
async fn liveness(State(site): State<Site>) -> (StatusCode, String) {
    verdict(site.gates.iter().find_map(|gate| {
        Some(format!(
            "the {} stage of gate {} is stuck",
            gate.stuck_stage(site.watchdog)?,
            gate.settings.name
        ))
    }))
}

async fn readiness(State(site): State<Site>) -> (StatusCode, String) {
    verdict(site.gates.iter().find(|gate| !gate.is_ready()).map(|gate| {
        let reasons: String =
            gate.holds.all().iter().map(|holding| format!("\n{}", holding.hold.detail)).collect();
        format!("gate {} is starting{reasons}", gate.settings.name)
    }))
}

fn verdict(problem: Option<String>) -> (StatusCode, String) {
    problem
        .map_or((StatusCode::OK, "ok\n".into()), |problem| (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"))
}
