//! A proxy that adds up the server's time: from each request to the start of its reply.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

#[derive(Default)]
struct Clock {
    asked: Option<Instant>,
    waited: Duration,
}

pub struct Relay {
    pub url: String,
    clock: Arc<Mutex<Clock>>,
}

impl Relay {
    pub fn start(url: &str) -> Relay {
        let shared = Arc::<Mutex<Clock>>::default();
        let clock = shared.clone();
        let url = crate::support::proxy::interpose(url, move |client, server| {
            pump(&client, &server, clock.clone(), |clock| clock.asked = Some(Instant::now()));
            pump(&server, &client, clock.clone(), |clock| {
                clock.waited += clock.asked.take().map(|asked| asked.elapsed()).unwrap_or_default()
            });
        });
        Relay { url, clock: shared }
    }

    pub fn server_ms(&self) -> f64 {
        self.clock.lock().unwrap().waited.as_secs_f64() * 1e3
    }
}

fn pump(from: &TcpStream, to: &TcpStream, clock: Arc<Mutex<Clock>>, tick: fn(&mut Clock)) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            tick(&mut clock.lock().unwrap());
            to.write_all(&buffer[..count])?;
        }
        to.shutdown(Shutdown::Both)
    });
}
