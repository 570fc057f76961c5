//! The workbench. Keys and replies from the server change an `App`, which `view` draws.

mod app;
mod editing;
mod editor;
mod file_watch;
mod fixing;
mod history;
mod keys;
mod lanes;
mod measuring;
mod page;
mod planning;
mod reading;
mod recovery;
mod saving;
mod stalls;
mod storing;
mod terminal;
mod theme;
pub mod top;
mod tree;
mod view;

use std::time::Instant;

use anyhow::Result;
pub use app::Start;
use app::{App, Request};
use crossterm::event::EventStream;
use futures_util::{FutureExt, StreamExt};
use lanes::{Lane, LaneId, Reply};
pub use terminal::require as require_terminal;
pub use theme::Theme;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

/// Says whether the user ended it, and not a signal or a lost terminal.
pub async fn run(start: Start) -> Result<bool> {
    let (replies, mut inbox) = unbounded_channel();
    let ids = [LaneId::Metadata, LaneId::Runs, LaneId::Watch];
    let lanes = start.target.iter().flat_map(|target| ids.map(|id| Lane::open(id, target.clone(), replies.clone())));
    let lanes = lanes.collect::<Result<_>>()?;
    let mut app = App::new(start, lanes, replies);
    app.attempt(App::begin);
    let outcome = serve(&mut app, &mut inbox).await;
    app.finish(outcome.as_ref().is_ok_and(|&by_key| by_key));
    futures_util::future::join_all(app.lanes.drain(..).map(Lane::close)).await;
    outcome
}

async fn serve(app: &mut App, inbox: &mut UnboundedReceiver<Reply>) -> Result<bool> {
    let mut endings = terminal::Endings::new()?;
    loop {
        endings.forget_interrupts()?;
        let (mut screen, mut events) = (terminal::Screen::enter()?, EventStream::new());
        let mut changed = true;
        let request = loop {
            if changed {
                screen.0.draw(|frame| view::draw(frame, app))?;
            }
            changed = true;
            let due = app.next_tick();
            tokio::select! {
                event = events.next() => {
                    let Some(Ok(event)) = event else { return Ok(false) };
                    app.event(event);
                    // A burst of keys gets one frame.
                    while app.request.is_none() && crossterm::event::poll(std::time::Duration::ZERO).unwrap_or(false) {
                        match events.next().now_or_never() {
                            Some(Some(Ok(event))) => app.event(event),
                            _ => break,
                        }
                    }
                }
                Some(reply) = inbox.recv() => app.attempt(reply),
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now).into()), if due.is_some() => changed = app.tick(),
                () = endings.arrive() => return Ok(false),
            }
            match app.request.take() {
                Some(Request::Copy(text)) => terminal::copy(&text)?,
                Some(request) => break request,
                None => {}
            }
        };
        drop((events, screen));
        match request {
            Request::EditOutside => {
                let edited = terminal::edit_outside(app.editor.text()).await;
                app.attempt(|app| app.set_text(&edited?));
            }
            Request::Suspend => {
                rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TSTP)?
            }
            _ => return Ok(true),
        }
    }
}
