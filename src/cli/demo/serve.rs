//! `otolith demo --serve`: a larger cluster and steady traffic, so that the status page has something to show.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::sleep;

use super::app::App;
use super::samples::Samples;
use super::{BACKEND, SNAPSHOT, Stage, start, status_address};
use crate::cli::print;
use crate::cli::signals::Signals;
use crate::net::ListenAddress;

const COLLECTOR: &str = include_str!("served.yaml");
const FLEET: &str = include_str!("fleet.yaml");
const PAUSE: Duration = Duration::from_millis(500);

pub async fn run(page: &ListenAddress) -> Result<()> {
    let mut signals = Signals::listen()?;
    let stage = Stage::set(&format!("{SNAPSHOT}---\n{FLEET}"), Samples)?;
    let (backend, backend_address) = start(BACKEND, json!({ "exporters::file::path": "/dev/null" })).await?;
    let mut settings = stage.settings(backend_address);
    settings["extensions::status::endpoint"] = page.to_string().into();
    let (collector, otlp) =
        start(&COLLECTOR.replace("SAMPLES", &stage.samples.to_string()), settings).await?;

    let status = status_address(&collector)?;
    print(format!(
        "The status page is at http://{status}/\n\
         A real pipeline is at work on a made-up cluster, with made-up traffic and history. Ctrl-C ends it.\n"
    ))?;
    let apps = [App::checkout(otlp)?, App::payments(otlp)?];
    tokio::select! {
        never = keep_busy(&apps) => match never {},
        () = signals.stop() => {}
    }
    for app in apps {
        // Nobody misses its last spans.
        _ = app.stop().await;
    }
    collector.stop(signals.stop()).await?;
    backend.stop(signals.stop()).await
}

async fn keep_busy([checkout, payments]: &[App; 2]) -> Infallible {
    loop {
        for _ in 0..fastrand::u8(4..16) {
            checkout.place_order();
            payments.charge();
        }
        checkout.answer_probe();
        payments.answer_probe();
        sleep(PAUSE).await;
    }
}
