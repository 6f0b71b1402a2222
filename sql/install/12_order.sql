-- Comparison, and the B-tree and hash operator classes.

CREATE FUNCTION bitcode_eq(bitcode, bitcode) RETURNS boolean
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF;
COMMENT ON FUNCTION bitcode_eq(bitcode, bitcode) IS 'implementation of = operator';

CREATE OPERATOR = (
	LEFTARG = bitcode, RIGHTARG = bitcode, FUNCTION = bitcode_eq, COMMUTATOR = =, NEGATOR = <>,
	RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES
);
COMMENT ON OPERATOR = (bitcode, bitcode) IS 'equal';

CREATE FUNCTION bitcode_ne(bitcode, bitcode) RETURNS boolean
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF;
COMMENT ON FUNCTION bitcode_ne(bitcode, bitcode) IS 'implementation of <> operator';

CREATE OPERATOR <> (
	LEFTARG = bitcode, RIGHTARG = bitcode, FUNCTION = bitcode_ne, COMMUTATOR = <>, NEGATOR = =,
	RESTRICT = neqsel, JOIN = neqjoinsel
);
COMMENT ON OPERATOR <> (bitcode, bitcode) IS 'not equal';

CREATE FUNCTION bitcode_lt(bitcode, bitcode) RETURNS boolean
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF;
COMMENT ON FUNCTION bitcode_lt(bitcode, bitcode) IS 'implementation of < operator';

CREATE OPERATOR < (
	LEFTARG = bitcode, RIGHTARG = bitcode, FUNCTION = bitcode_lt, COMMUTATOR = >, NEGATOR = >=,
	RESTRICT = scalarltsel, JOIN = scalarltjoinsel
);
COMMENT ON OPERATOR < (bitcode, bitcode) IS 'less than';

CREATE FUNCTION bitcode_le(bitcode, bitcode) RETURNS boolean
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF;
COMMENT ON FUNCTION bitcode_le(bitcode, bitcode) IS 'implementation of <= operator';

CREATE OPERATOR <= (
	LEFTARG = bitcode, RIGHTARG = bitcode, FUNCTION = bitcode_le, COMMUTATOR = >=, NEGATOR = >,
	RESTRICT = scalarlesel, JOIN = scalarlejoinsel
);
COMMENT ON OPERATOR <= (bitcode, bitcode) IS 'less than or equal';

CREATE FUNCTION bitcode_gt(bitcode, bitcode) RETURNS boolean
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF;
COMMENT ON FUNCTION bitcode_gt(bitcode, bitcode) IS 'implementation of > operator';

CREATE OPERATOR > (
	LEFTARG = bitcode, RIGHTARG = bitcode, FUNCTION = bitcode_gt, COMMUTATOR = <, NEGATOR = <=,
	RESTRICT = scalargtsel, JOIN = scalargtjoinsel
);
COMMENT ON OPERATOR > (bitcode, bitcode) IS 'greater than';

CREATE FUNCTION bitcode_ge(bitcode, bitcode) RETURNS boolean
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF;
COMMENT ON FUNCTION bitcode_ge(bitcode, bitcode) IS 'implementation of >= operator';

CREATE OPERATOR >= (
	LEFTARG = bitcode, RIGHTARG = bitcode, FUNCTION = bitcode_ge, COMMUTATOR = <=, NEGATOR = <,
	RESTRICT = scalargesel, JOIN = scalargejoinsel
);
COMMENT ON OPERATOR >= (bitcode, bitcode) IS 'greater than or equal';

CREATE FUNCTION bitcode_cmp(bitcode, bitcode) RETURNS integer
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE LEAKPROOF;
COMMENT ON FUNCTION bitcode_cmp(bitcode, bitcode) IS 'less-equal-greater';

CREATE FUNCTION bitcode_sortsupport(internal) RETURNS void
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_sortsupport(internal) IS 'sort support';

CREATE OPERATOR CLASS bitcode_ops DEFAULT FOR TYPE bitcode USING btree AS
	OPERATOR 1 <,
	OPERATOR 2 <=,
	OPERATOR 3 =,
	OPERATOR 4 >=,
	OPERATOR 5 >,
	FUNCTION 1 bitcode_cmp(bitcode, bitcode),
	FUNCTION 2 bitcode_sortsupport(internal),
	FUNCTION 4 pg_catalog.btequalimage(oid);

CREATE FUNCTION bitcode_hash(bitcode) RETURNS integer
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_hash(bitcode) IS 'hash';

CREATE FUNCTION bitcode_hash_extended(bitcode, bigint) RETURNS bigint
	AS 'MODULE_PATHNAME' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION bitcode_hash_extended(bitcode, bigint) IS 'hash with a seed';

CREATE OPERATOR CLASS bitcode_ops DEFAULT FOR TYPE bitcode USING hash AS
	OPERATOR 1 =,
	FUNCTION 1 bitcode_hash(bitcode),
	FUNCTION 2 bitcode_hash_extended(bitcode, bigint);
