//! The macro that turns one declaration of a message into its type, encoder and decoder.

/// Declares structs of a message. A field reads `name: Type [versions, tag N] = default`, where
/// the bracket and the default are optional. Outside its versions a field is not written, and
/// reads as its default. Tagged fields must be listed in the order of their tags.
macro_rules! message {
    ($(
        $(#[$doc:meta])*
        struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty $([$versions:expr $(, tag $tag:literal)?])? $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: message!(@default $type $(, $default)?),)* }
            }
        }

        #[cfg(any(test, feature = "samples"))]
        impl $crate::sample::Sample for $name {
            fn sample_for(_: $crate::sample::Field, source: &mut impl $crate::sample::Source) -> Self {
                let field = |name| $crate::sample::Field { owner: stringify!($name), name };
                Self { $($field: $crate::sample::Sample::sample_for(field(stringify!($field)), source),)* }
            }
        }

        impl $crate::wire::Wire for $name {
            fn decode(reader: &mut $crate::wire::Reader<'_>) -> Result<Self, $crate::wire::DecodeError> {
                let version = reader.version();
                let mut this = Self::default();
                $(if message!(@place version $($versions $(, $tag)?)?) == $crate::wire::Place::Inline {
                    this.$field = $crate::wire::Wire::decode(reader)?;
                })*
                for _ in 0..reader.tagged_field_count()? {
                    let (tag, content) = reader.tagged_field()?;
                    $(if message!(@place version $($versions $(, $tag)?)?) == $crate::wire::Place::Tagged(tag) {
                        this.$field = reader.nested(content)?;
                    })*
                }
                Ok(this)
            }

            fn encode(&self, writer: &mut $crate::wire::Writer<'_>) {
                let version = writer.version();
                let mut tagged = 0;
                $(match message!(@place version $($versions $(, $tag)?)?) {
                    $crate::wire::Place::Inline => $crate::wire::Wire::encode(&self.$field, writer),
                    $crate::wire::Place::Tagged(_) => {
                        tagged += u32::from(self.$field != message!(@default $type $(, $default)?));
                    }
                    $crate::wire::Place::Absent => {}
                })*
                writer.tagged_field_count(tagged);
                $(if let $crate::wire::Place::Tagged(tag) = message!(@place version $($versions $(, $tag)?)?)
                    && self.$field != message!(@default $type $(, $default)?)
                {
                    writer.tagged_field(tag, &self.$field);
                })*
            }
        }
    )*};

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => {{ let default: $type = $default; default }};

    (@place $version:ident) => { $crate::wire::Place::Inline.within(.., $version) };
    (@place $version:ident $versions:expr) => { $crate::wire::Place::Inline.within($versions, $version) };
    (@place $version:ident $versions:expr, $tag:literal) => {
        $crate::wire::Place::Tagged($tag).within($versions, $version)
    };
}

/// Lets a struct be null. It then starts with a byte that is negative for null (KIP-893).
macro_rules! nullable {
    ($name:ident) => {
        impl $crate::wire::Wire for Option<$name> {
            fn decode(
                reader: &mut $crate::wire::Reader<'_>,
            ) -> Result<Self, $crate::wire::DecodeError> {
                (i8::decode(reader)? >= 0).then(|| $name::decode(reader)).transpose()
            }

            fn encode(&self, writer: &mut $crate::wire::Writer<'_>) {
                match self {
                    Some(value) => {
                        1_i8.encode(writer);
                        value.encode(writer);
                    }
                    None => (-1_i8).encode(writer),
                }
            }
        }
    };
}

/// Declares small enumerations. Like error codes they are open: a peer may send a value that we do
/// not know.
macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident { $($constant:ident = $code:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub i8);

        impl $name {
            $(pub const $constant: Self = Self($code);)*

            pub fn is_known(self) -> bool {
                [$($code),*].contains(&self.0)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self.0 {
                    $($code => stringify!($constant),)*
                    _ => "UNKNOWN",
                })
            }
        }

        #[cfg(any(test, feature = "samples"))]
        impl $crate::sample::Sample for $name {
            fn sample_for(field: $crate::sample::Field, source: &mut impl $crate::sample::Source) -> Self {
                Self($crate::sample::Sample::sample_for(field, source))
            }
        }

        impl $crate::wire::Wire for $name {
            fn decode(reader: &mut $crate::wire::Reader<'_>) -> Result<Self, $crate::wire::DecodeError> {
                <i8 as $crate::wire::Wire>::decode(reader).map(Self)
            }

            fn encode(&self, writer: &mut $crate::wire::Writer<'_>) {
                $crate::wire::Wire::encode(&self.0, writer);
            }
        }
    )*};
}
