//! Serves a large trace to a browser on this machine, one window at a time.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::View;
use crate::page;

const MAX_REQUEST_BYTES: usize = 4 << 20;
const MAX_HEAD_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 32;
const IDLE: Duration = Duration::from_secs(30);

/// Listens on loopback only. Its address holds a secret, because other users of a node share loopback.
pub struct Server {
    listener: TcpListener,
    port: u16,
    secret: String,
}

struct Request {
    method: String,
    path: String,
    host: String,
    body: Vec<u8>,
}

struct Response {
    status: &'static str,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Response {
    fn refusal(status: &'static str, cause: impl Into<String>) -> Self {
        Response {
            status,
            content_type: "text/plain; charset=utf-8",
            body: (cause.into() + "\n").into_bytes(),
        }
    }

    /// Answers a question in JSON.
    fn answer<Q: serde::de::DeserializeOwned, A: serde::Serialize>(
        body: &[u8],
        ask: impl FnOnce(&Q) -> A,
    ) -> Self {
        match serde_json::from_slice(body).and_then(|question| serde_json::to_vec(&ask(&question))) {
            Ok(body) => Response { status: "200 OK", content_type: "application/json", body },
            Err(error) => Response::refusal("400 Bad Request", error.to_string()),
        }
    }
}

impl Server {
    /// Port 0 takes any that is free.
    pub fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let mut secret = [0; 16];
        getrandom::fill(&mut secret).map_err(|error| io::Error::other(error.to_string()))?;
        let secret = format!("{:032x}", u128::from_le_bytes(secret));
        Ok(Server { port: listener.local_addr()?.port(), listener, secret })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.secret)
    }

    /// Answers until the process ends.
    pub fn serve(&self, view: &View) {
        let page = page::served(view);
        let open = AtomicUsize::new(0);
        thread::scope(|scope| {
            for stream in self.listener.incoming().flatten() {
                if open.load(Ordering::Relaxed) >= MAX_CONNECTIONS {
                    continue;
                }
                open.fetch_add(1, Ordering::Relaxed);
                scope.spawn(|| {
                    // A browser that left mid-way needs no answer.
                    let _ = self.converse(stream, view, &page);
                    open.fetch_sub(1, Ordering::Relaxed);
                });
            }
        });
    }

    fn converse(&self, mut stream: TcpStream, view: &View, page: &str) -> io::Result<()> {
        stream.set_read_timeout(Some(IDLE))?;
        stream.set_write_timeout(Some(IDLE))?;
        stream.set_nodelay(true)?;
        let response =
            read_request(&mut stream)?.map_or_else(|refusal| refusal, |it| self.route(&it, view, page));
        let head = format!(
            "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nCache-Control: no-store\r\n\
             X-Content-Type-Options: nosniff\r\nReferrer-Policy: no-referrer\r\nConnection: close\r\n\r\n",
            response.status,
            response.content_type,
            response.body.len()
        );
        stream.write_all(head.as_bytes())?;
        stream.write_all(&response.body)?;
        stream.shutdown(Shutdown::Write)
    }

    fn route(&self, request: &Request, view: &View, page: &str) -> Response {
        // A web page can point its own name at loopback, but cannot change the name that it asks for.
        // The port is not checked: a forwarded one differs.
        let host = request.host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let host = host.map_or(request.host.as_str(), |(name, _)| name);
        if !["127.0.0.1", "localhost", "[::1]"].iter().any(|own| host.eq_ignore_ascii_case(own)) {
            return Response::refusal("403 Forbidden", "The viewer answers only to 127.0.0.1 and localhost.");
        }
        let path = request.path.strip_prefix('/').and_then(|path| path.strip_prefix(self.secret.as_str()));
        match (request.method.as_str(), path) {
            ("GET", Some("/")) => {
                Response { status: "200 OK", content_type: "text/html; charset=utf-8", body: page.into() }
            }
            ("POST", Some("/scene")) => Response::answer(&request.body, |query| view.scene(query)),
            ("POST", Some("/find")) => Response::answer(&request.body, |find| view.find(find)),
            _ => Response::refusal("404 Not Found", "Open the whole address that trimtab printed."),
        }
    }
}

fn read_request(stream: &mut TcpStream) -> io::Result<Result<Request, Response>> {
    let too_large = || Ok(Err(Response::refusal("413 Content Too Large", "The request is too large.")));
    let mut received = Vec::new();
    loop {
        let mut chunk = [0; 8192];
        match stream.read(&mut chunk)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => received.extend_from_slice(&chunk[..count]),
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        let head_bytes = match parsed.parse(&received) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) if received.len() > MAX_HEAD_BYTES => return too_large(),
            Ok(httparse::Status::Partial) => continue,
            Err(error) => return Ok(Err(Response::refusal("400 Bad Request", error.to_string()))),
        };
        let header = |name: &str| {
            let found = parsed.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            found.map_or(String::new(), |header| String::from_utf8_lossy(header.value).into_owned())
        };
        let length: usize = header("content-length").parse().unwrap_or(0);
        if length > MAX_REQUEST_BYTES {
            return too_large();
        }
        let mut body = Vec::new();
        received[head_bytes..].chain(stream).take(length as u64).read_to_end(&mut body)?;
        let [method, path] = [parsed.method, parsed.path].map(|part| part.unwrap_or_default().to_owned());
        return Ok(Ok(Request { method, path, host: header("host"), body }));
    }
}
