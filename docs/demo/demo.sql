CREATE EXTENSION tddne;
SELECT * FROM tddne_info() WHERE name IN ('vector_instructions', 'threads');
\timing on

-- Give each package a 128-bit code, from its dependencies and the words of its description.
SELECT count(*) AS iterations
FROM deln_train('codes', edges => 'dependencies', features => 'SELECT name, description FROM packages');

SELECT node, code FROM codes WHERE node = 'git';

-- The packages whose codes differ in the fewest bits.  The index gives the exact answer.
CREATE FUNCTION similar_to(package text) RETURNS TABLE (name text, bits integer, description text)
BEGIN ATOMIC
    SELECT p.name, near.bits, p.description
    FROM codes q,
        LATERAL (SELECT node, code <~> q.code AS bits FROM codes WHERE node <> q.node
                 ORDER BY code <~> q.code LIMIT 6) near
        JOIN packages p ON p.name = near.node
    WHERE q.node = package
    ORDER BY near.bits, p.name;
END;

SELECT * FROM similar_to('git');
SELECT * FROM similar_to('vim');
SELECT * FROM similar_to('nginx');
SELECT * FROM similar_to('gimp');
SELECT * FROM similar_to('vlc');
SELECT * FROM similar_to('gnuchess');
