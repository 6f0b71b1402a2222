\echo Use "CREATE EXTENSION tddne" to load this file. \quit

