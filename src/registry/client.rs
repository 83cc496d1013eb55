//! A blocking client. It must not be made or used on an async runtime's thread.

use std::error::Error;
use std::sync::Arc;

use hashbrown::HashSet;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::blocking::RequestBuilder;
use reqwest::{Method, Url};
use schema_registry_converter::blocking::schema_registry::perform_sr_call;
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::{RawError, SrCall};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::RegistrySettings;
use super::connection::{Connection, Credentials, root_cause};
use crate::decode::{SchemaKey, WriterSchema};

const SUBJECT_NOT_FOUND: u32 = 40401;
const SCHEMA_NOT_FOUND: u32 = 40403;

/// An id that no registry has reached.
const UNUSED_ID: SchemaKey = SchemaKey::Id(i32::MAX as u32);

/// Of one schema, direct and indirect together.
const MAX_REFERENCES: usize = 500;

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// It holds no secret, and none of the text of the registry's answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegistryError {
    #[error("{0}")]
    Settings(String),
    #[error("the registry at {url} cannot be reached: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("the registry at {url} answers HTTP {status}{}", advice(*status))]
    Status { url: String, status: u16, error_code: Option<u32> },
    #[error("the answer from {url} is not a schema registry's; check registry.url")]
    NotARegistry { url: String },
    #[error("the registry has no {0}")]
    Missing(String),
    #[error("the schema has more than {MAX_REFERENCES} references")]
    TooManyReferences,
}

fn advice(status: u16) -> &'static str {
    match status {
        300..=399 => ", a redirect that leaves its host or loops; check registry.url",
        401 => "; check the credentials",
        403 => "; the credentials lack permission to read schemas",
        404 => "; check the path of registry.url",
        _ => "",
    }
}

impl RegistryError {
    fn is_not_found(&self, code: u32) -> bool {
        matches!(self, RegistryError::Status { status: 404, error_code, .. } if *error_code == Some(code))
    }

    fn is_unknown_route(&self) -> bool {
        matches!(self, RegistryError::Status { status: 400 | 404 | 405 | 501, .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SchemaType {
    Avro,
    Json,
    Other(String),
}

/// A schema with all that it refers to.
#[derive(Clone, Debug, PartialEq)]
pub struct RegisteredSchema {
    pub schema_type: SchemaType,
    pub text: String,
    /// Names and texts, each before those that use it.
    pub references: Vec<(String, String)>,
    /// Confluent's `ruleSet`. Only [`Client::latest`] reads it.
    pub rule_set: Option<serde_json::Value>,
}

impl RegisteredSchema {
    pub fn parse(&self) -> Result<WriterSchema, String> {
        match &self.schema_type {
            SchemaType::Avro => {
                let references: Vec<_> = self.references.iter().map(|(_, text)| text.clone()).collect();
                WriterSchema::avro(&self.text, &references)
            }
            SchemaType::Json => WriterSchema::json(&self.text, &self.references),
            SchemaType::Other(name) => Err(format!("it is {name:?}, and only Avro and JSON Schema are read")),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    rule_set: Option<serde_json::Value>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

pub struct Client {
    settings: RegistrySettings,
    /// Without credentials.
    base: Url,
    connection: Mutex<Arc<Connection>>,
}

impl Client {
    /// Checks the settings and reads their files. It sends nothing.
    pub fn new(settings: &RegistrySettings) -> Result<Client, RegistryError> {
        let problems = settings.problems();
        let (Ok(mut base), []) = (settings.parsed_url(), &problems[..]) else {
            return Err(RegistryError::Settings(problems.join("\n")));
        };
        base.set_username("").and(base.set_password(None)).expect("an HTTP URL has a host");
        let connection =
            Credentials::read(settings).and_then(|credentials| Connection::new(&base, credentials));
        let connection = Mutex::new(Arc::new(connection.map_err(bad_settings)?));
        Ok(Client { settings: settings.clone(), base, connection })
    }

    /// The address, safe to show.
    pub fn url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    /// Whether the registry can be reached, lets us read, and tells an unknown schema from a failure.
    pub fn check(&self) -> Result<(), RegistryError> {
        self.get::<Vec<IgnoredAny>>("subjects")?;
        self.lookup(UNUSED_ID).map(drop)
    }

    /// `None` if the registry says that it has no such schema.
    pub fn schema(&self, key: SchemaKey) -> Result<Option<RegisteredSchema>, RegistryError> {
        let answer = match key {
            SchemaKey::Id(_) => self.lookup(key)?,
            SchemaKey::Guid(_) => self.lookup_guid(key)?,
        };
        answer.map(|answer| self.complete(answer)).transpose()
    }

    pub fn latest(&self, subject: &str) -> Result<RegisteredSchema, RegistryError> {
        match self.get(&format!("subjects/{}/versions/latest", utf8_percent_encode(subject, PATH_SEGMENT))) {
            Err(error) if error.is_not_found(SUBJECT_NOT_FOUND) => {
                Err(RegistryError::Missing(format!("subject {subject:?}")))
            }
            answer => self.complete(answer?),
        }
    }

    /// Returns the schema's id. Only the demo's producer writes to a registry.
    pub fn register_avro(&self, subject: &str, schema: &str) -> Result<u32, RegistryError> {
        #[derive(Deserialize)]
        struct Registered {
            id: u32,
        }
        let path = format!("subjects/{}/versions", utf8_percent_encode(subject, PATH_SEGMENT));
        let request = self.request(Method::POST, &path)?.json(&serde_json::json!({"schema": schema}));
        self.answer_to(request).map(|Registered { id }| id)
    }

    /// Any stray value that starts with 01 names a GUID, and must not stop its partition for good on a
    /// registry without GUIDs. That registry is known by refusing the route before and after it has
    /// answered properly for an id.
    fn lookup_guid(&self, guid: SchemaKey) -> Result<Option<Answer>, RegistryError> {
        match self.lookup(guid) {
            Err(error) if error.is_unknown_route() => self.lookup(UNUSED_ID)?,
            answer => return answer,
        };
        self.lookup(guid).or_else(|error| if error.is_unknown_route() { Ok(None) } else { Err(error) })
    }

    fn lookup(&self, key: SchemaKey) -> Result<Option<Answer>, RegistryError> {
        let converter = &self.connection()?.converter;
        let raw = match key {
            SchemaKey::Id(id) => perform_sr_call(converter, SrCall::GetById(id)),
            SchemaKey::Guid(guid) => perform_sr_call(converter, SrCall::GetByGuid(&guid.to_string())),
        };
        let raw = match raw.map_err(|error| self.classify(&error)) {
            Err(error) if error.is_not_found(SCHEMA_NOT_FOUND) => return Ok(None),
            // The converter cannot read an answer that refers to version -1, the latest.
            Err(RegistryError::NotARegistry { .. }) => return self.get(&path_of(key)).map(Some),
            raw => raw?,
        };
        let references = raw.references.into_iter().flatten();
        let references = references.map(|raw| Reference {
            name: raw.name,
            subject: raw.subject,
            version: raw.version.into(),
        });
        Ok(Some(Answer {
            schema: raw.schema.ok_or_else(|| self.not_a_registry())?,
            schema_type: raw.schema_type,
            references: Some(references.collect()),
            rule_set: None,
        }))
    }

    /// The converter gives the status only in its message, and its `retriable` flag is wrong for us.
    fn classify(&self, error: &SRCError) -> RegistryError {
        let status = error.error.split_once("status ").and_then(|(_, rest)| rest.get(..3)?.parse().ok());
        match (status, error.source()) {
            (Some(status), body) => self.status(status, body.and_then(|body| body.downcast_ref())),
            (None, cause) => match cause.and_then(|cause| cause.downcast_ref()) {
                Some(cause) => self.failed(cause),
                None => self.not_a_registry(),
            },
        }
    }

    fn complete(&self, answer: Answer) -> Result<RegisteredSchema, RegistryError> {
        let mut references = Vec::new();
        self.resolve(answer.references, &mut HashSet::new(), &mut references)?;
        let schema_type = match answer.schema_type.as_deref() {
            None | Some("AVRO") => SchemaType::Avro,
            Some("JSON") => SchemaType::Json,
            Some(other) => SchemaType::Other(other.into()),
        };
        Ok(RegisteredSchema { schema_type, text: answer.schema, references, rule_set: answer.rule_set })
    }

    /// Leaves first and once each, which also ends cycles.
    fn resolve(
        &self,
        references: Option<Vec<Reference>>,
        seen: &mut HashSet<Reference>,
        resolved: &mut Vec<(String, String)>,
    ) -> Result<(), RegistryError> {
        for reference in references.into_iter().flatten() {
            if !seen.insert(reference.clone()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Err(RegistryError::TooManyReferences);
            }
            let answer = self.referenced(&reference)?;
            self.resolve(answer.references, seen, resolved)?;
            resolved.push((reference.name, answer.schema));
        }
        Ok(())
    }

    fn referenced(&self, Reference { subject, version, .. }: &Reference) -> Result<Answer, RegistryError> {
        let version = if *version == -1 { "latest".into() } else { version.to_string() };
        let path = format!(
            "subjects/{}/versions/{version}?deleted=true",
            utf8_percent_encode(subject, PATH_SEGMENT)
        );
        self.get(&path).map_err(|error| match error {
            RegistryError::Status {
                status: 404,
                error_code: Some(SUBJECT_NOT_FOUND..=SCHEMA_NOT_FOUND),
                ..
            } => RegistryError::Missing(format!("version {version} of the referenced subject {subject:?}")),
            other => other,
        })
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, RegistryError> {
        self.answer_to(self.request(Method::GET, path)?)
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, RegistryError> {
        Ok(self.connection()?.request(method, &format!("{}/{path}", self.url())))
    }

    fn answer_to<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, RegistryError> {
        let response = request.send().map_err(|error| self.failed(&error))?;
        if response.status().is_success() {
            return response.json().map_err(|error| self.failed(&error));
        }
        Err(self.status(response.status().as_u16(), response.json().ok().as_ref()))
    }

    /// Files are read for each request, so that rotated secrets and certificates take effect.
    fn connection(&self) -> Result<Arc<Connection>, RegistryError> {
        let credentials = Credentials::read(&self.settings).map_err(bad_settings)?;
        let mut connection = self.connection.lock();
        if connection.credentials != credentials {
            *connection = Arc::new(Connection::new(&self.base, credentials).map_err(bad_settings)?);
        }
        Ok(connection.clone())
    }

    fn status(&self, status: u16, body: Option<&RawError>) -> RegistryError {
        RegistryError::Status { url: self.url().into(), status, error_code: body.map(|body| body.error_code) }
    }

    fn failed(&self, error: &reqwest::Error) -> RegistryError {
        if error.source().is_some_and(|cause| cause.is::<serde_json::Error>()) {
            return self.not_a_registry();
        }
        RegistryError::Unreachable { url: self.url().into(), cause: root_cause(error) }
    }

    fn not_a_registry(&self) -> RegistryError {
        RegistryError::NotARegistry { url: self.url().into() }
    }
}

fn path_of(key: SchemaKey) -> String {
    match key {
        SchemaKey::Id(id) => format!("schemas/ids/{id}?deleted=true"),
        SchemaKey::Guid(guid) => format!("schemas/guids/{guid}?deleted=true"),
    }
}

fn bad_settings(problem: String) -> RegistryError {
    RegistryError::Settings(format!("registry: {problem}"))
}
