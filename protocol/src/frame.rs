//! Frames: a four-byte length, a header and a message.

use bytes::Bytes;

use crate::wire::{DecodeError, Gap, Prefix, Reader, Version, Wire, Writer};
use crate::{ApiKey, ErrorCode, Request};

/// The size of the length that precedes every frame.
pub const LENGTH_BYTES: usize = 4;

/// The client id keeps the classic encoding in every version.
const CLASSIC: Version = Version { number: 0, flexible: false };

/// What identifies a request, and so shapes its response.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestHeader {
    pub api: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
}

impl RequestHeader {
    pub fn new<R: Request>(version: i16, correlation_id: i32) -> Self {
        Self { api: R::KEY, version, correlation_id }
    }

    /// Reads the part of the header that all versions share. `frame` excludes its length.
    pub fn peek(frame: &Bytes) -> Result<Self, DecodeError> {
        Self::read(&mut Reader::new(frame, CLASSIC))
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let key = i16::decode(reader)?;
        Ok(Self {
            api: ApiKey::from_wire(key).ok_or(DecodeError::UnknownApi(key))?,
            version: i16::decode(reader)?,
            correlation_id: i32::decode(reader)?,
        })
    }

    fn encoding(self) -> Version {
        self.api.version(self.version)
    }

    /// A client must be able to read an ApiVersions response of a version that it does not know.
    fn response_header_has_tags(self) -> bool {
        self.api != ApiKey::ApiVersions
    }
}

/// The name that the sender of a request gives itself, if it has a readable one.
pub fn client_id(frame: &Bytes) -> Option<String> {
    let mut reader = Reader::new(frame, CLASSIC);
    RequestHeader::read(&mut reader).and_then(|_| Wire::decode(&mut reader)).ok()?
}

/// The same without a copy or a check. Empty if there is none.
pub fn client_id_bytes(frame: &[u8]) -> &[u8] {
    const AFTER_FIXED_FIELDS: usize = 8;
    let id = frame.get(AFTER_FIXED_FIELDS..).and_then(|rest| {
        let (length, rest) = rest.split_first_chunk()?;
        rest.get(..usize::try_from(i16::from_be_bytes(*length)).ok()?)
    });
    id.unwrap_or_default()
}

/// Decodes the request in `frame`, which excludes its length. Like Kafka, ignores trailing bytes.
pub fn decode_request<R: Request>(frame: &Bytes) -> Result<R, DecodeError> {
    let mut reader = Reader::new(frame, CLASSIC).for_request();
    let header = RequestHeader::read(&mut reader)?;
    let client_id_length = reader.length(Prefix::Short)?;
    reader.take(client_id_length.unwrap_or(0))?;
    reader.set_version(header.encoding());
    reader.skip_tagged_fields()?;
    R::decode(&mut reader)
}

/// Appends a whole request frame to `buffer`.
pub fn encode_request<R: Request>(
    buffer: &mut Vec<u8>,
    header: RequestHeader,
    client_id: &str,
    request: &R,
) -> Vec<Gap> {
    with_length(buffer, CLASSIC, |writer| {
        (header.api as i16).encode(writer);
        header.version.encode(writer);
        header.correlation_id.encode(writer);
        writer.string(client_id);
        writer.set_version(header.encoding());
        writer.tagged_field_count(0);
        request.encode(writer);
    })
}

/// Appends a whole response frame to `buffer`, but for the gaps that it returns.
pub fn encode_response(buffer: &mut Vec<u8>, to: RequestHeader, response: &impl Wire) -> Vec<Gap> {
    encode_noting_error(buffer, to, response).0
}

/// The same, and also returns the first error code in any part of the response.
pub fn encode_noting_error(
    buffer: &mut Vec<u8>,
    to: RequestHeader,
    response: &impl Wire,
) -> (Vec<Gap>, ErrorCode) {
    let mut error = ErrorCode::NONE;
    let gaps = with_length(buffer, to.encoding(), |writer| {
        to.correlation_id.encode(writer);
        if to.response_header_has_tags() {
            writer.tagged_field_count(0);
        }
        response.encode(writer);
        error = writer.first_error;
    });
    (gaps, error)
}

/// Decodes the correlation id and the response in `frame`, which excludes its length.
pub fn decode_response<R: Request>(
    frame: &Bytes,
    version: i16,
) -> Result<(i32, R::Response), DecodeError> {
    let mut reader = Reader::new(frame, R::KEY.version(version));
    let header = RequestHeader::new::<R>(version, i32::decode(&mut reader)?);
    if header.response_header_has_tags() {
        reader.skip_tagged_fields()?;
    }
    Ok((header.correlation_id, R::Response::decode(&mut reader)?))
}

fn with_length(
    buffer: &mut Vec<u8>,
    version: Version,
    write: impl FnOnce(&mut Writer<'_>),
) -> Vec<Gap> {
    let start = buffer.len();
    buffer.extend_from_slice(&[0; LENGTH_BYTES]);
    let mut writer = Writer::new(buffer, version);
    write(&mut writer);
    let gaps = writer.into_gaps();
    let external: usize = gaps.iter().map(|gap| gap.len).sum();
    let length = buffer.len() - start - LENGTH_BYTES + external;
    buffer[start..][..LENGTH_BYTES].copy_from_slice(&(length as u32).to_be_bytes());
    gaps
}
