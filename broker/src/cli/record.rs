//! A record as `consume --json` prints it and `produce --format json` reads it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Value, json};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Message {
    #[serde(default)]
    pub topic: String,
    pub partition: Option<i32>,
    #[serde(default)]
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<Data>,
    /// Required, so that a tombstone is never written by omission.
    #[serde(deserialize_with = "Option::deserialize")]
    pub value: Option<Data>,
    #[serde(default)]
    pub headers: Vec<Header>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Header {
    pub key: Data,
    pub value: Option<Data>,
}

/// In JSON a string if it is UTF-8, and otherwise `{"base64": "..."}`.
#[derive(Debug, Clone)]
pub struct Data(pub Vec<u8>);

impl From<&[u8]> for Data {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => json!({ "base64": STANDARD.encode(&self.0) }).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let is_wrapped = value.as_object().is_some_and(|object| object.len() == 1);
        match (value.as_str(), value["base64"].as_str()) {
            (Some(text), _) => Ok(text.as_bytes().into()),
            (_, Some(encoded)) if is_wrapped => {
                STANDARD.decode(encoded).map(Self).map_err(de::Error::custom)
            }
            _ => Err(de::Error::custom(r#"expected a string, null or {"base64": "..."}"#)),
        }
    }
}

pub fn bytes_of(data: &Option<Data>) -> Option<&[u8]> {
    data.as_ref().map(|data| &data.0[..])
}
