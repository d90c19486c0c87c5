//! Device choice and tuned CPU operations for scorebound
