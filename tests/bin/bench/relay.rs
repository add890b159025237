//! Stands before an HTTP service on loopback, and counts what passes.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use mcp_trace_core::units::size_text;

/// What the first line of a request ends with. In a payload, the line break would be escaped.
const END_OF_REQUEST_LINE: &[u8] = b" HTTP/1.1\r\n";

#[derive(Default)]
pub struct Traffic {
    pub requests: usize,
    bytes_up: u64,
    bytes_down: u64,
}

impl Traffic {
    fn add_sent(&mut self, bytes: &[u8]) {
        let windows = bytes.windows(END_OF_REQUEST_LINE.len());
        self.requests += windows
            .filter(|window| *window == END_OF_REQUEST_LINE)
            .count();
        self.bytes_up += bytes.len() as u64;
    }

    fn add_received(&mut self, bytes: &[u8]) {
        self.bytes_down += bytes.len() as u64;
    }
}

impl std::fmt::Display for Traffic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let up = size_text(self.bytes_up);
        let down = size_text(self.bytes_down);
        write!(f, "{} requests, {up} up, {down} down", self.requests)
    }
}

pub struct Relay {
    pub url: String,
    traffic: Arc<Mutex<Traffic>>,
}

impl Relay {
    pub fn to(address: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            traffic: Arc::default(),
        };

        let traffic = relay.traffic.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let service = TcpStream::connect(&address).unwrap();
                pass_on(&client, &service, &traffic, Traffic::add_sent);
                pass_on(&service, &client, &traffic, Traffic::add_received);
            }
        });
        relay
    }

    /// What has passed since this was last asked.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.traffic.lock().unwrap())
    }
}

fn pass_on(
    from: &TcpStream,
    to: &TcpStream,
    traffic: &Arc<Mutex<Traffic>>,
    count: fn(&mut Traffic, &[u8]),
) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    to.set_nodelay(true).unwrap();
    let traffic = traffic.clone();

    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 18];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            count(&mut traffic.lock().unwrap(), &buffer[..length]);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}
