//! The small enumerations of the configuration APIs. Like error codes they are open: a peer may
//! send a value that we do not know.

use crate::wire::{DecodeError, Reader, Wire, Writer};

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident { $($constant:ident = $code:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub i8);

        impl $name {
            $(pub const $constant: Self = Self($code);)*
        }

        impl Wire for $name {
            fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                i8::decode(reader).map(Self)
            }

            fn encode(&self, writer: &mut Writer<'_>) {
                self.0.encode(writer);
            }
        }
    )*};
}

codes! {
    /// What a set of settings belongs to.
    ResourceType {
        TOPIC = 2,
        BROKER = 4,
        BROKER_LOGGER = 8,
        CLIENT_METRICS = 16,
        GROUP = 32,
    }

    /// Where a value comes from. The first three are set at run time.
    ConfigSource {
        TOPIC = 1,
        BROKER = 2,
        CLUSTER = 3,
        STATIC = 4,
        DEFAULT = 5,
    }

    ConfigType {
        BOOLEAN = 1,
        STRING = 2,
        INT = 3,
        LONG = 5,
        DOUBLE = 6,
        LIST = 7,
    }

    ConfigOperation {
        SET = 0,
        DELETE = 1,
        APPEND = 2,
        SUBTRACT = 3,
    }
}
