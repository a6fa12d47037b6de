//! Serves the repositories of a folder over HTTP on loopback, as a git host would.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tiny_http::{Header, Request, Response, Server};

/// Returns the address. The server lasts as long as the benchmark.
pub fn start(root: PathBuf) -> String {
    let server = Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.server_addr());
    std::thread::spawn(move || {
        server
            .incoming_requests()
            .for_each(|request| serve(request, &root))
    });
    address
}

fn serve(mut request: Request, root: &Path) {
    let mut body = Vec::new();
    request.as_reader().read_to_end(&mut body).unwrap();
    let (path, query) = request.url().split_once('?').unwrap_or((request.url(), ""));
    let mut backend = Command::new("git");
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REQUEST_METHOD", request.method().as_str())
        .env("PATH_INFO", path)
        .env("QUERY_STRING", query);
    for header in request.headers() {
        let name = header.field.to_string().to_uppercase().replace('-', "_");
        let prefix = if name == "CONTENT_TYPE" { "" } else { "HTTP_" };
        backend.env(format!("{prefix}{name}"), header.value.as_str());
    }
    let mut backend = backend
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    backend.stdin.take().unwrap().write_all(&body).unwrap();
    let output = backend.wait_with_output().unwrap().stdout;

    let end = output
        .windows(4)
        .position(|bytes| bytes == b"\r\n\r\n")
        .unwrap();
    let mut response = Response::from_data(&output[end + 4..]);
    for line in String::from_utf8_lossy(&output[..end]).lines() {
        response.add_header(line.parse::<Header>().unwrap());
    }
    respond_at_once(request, response);
}

/// Written in two pieces, a reply would wait 40 ms for a delayed acknowledgement.
pub fn respond_at_once(request: Request, response: Response<impl Read>) {
    let mut reply = Vec::new();
    response
        .raw_print(&mut reply, request.http_version().clone(), &[], false, None)
        .unwrap();
    let mut writer = request.into_writer();
    writer
        .write_all(&reply)
        .and_then(|()| writer.flush())
        .unwrap();
}
