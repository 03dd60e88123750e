-- 500 tables of 200 rows, each with a key, an index and a foreign key.
delimiter //
for n in 1..500 do
    execute immediate concat(
        'create table t', n, ' (id bigint auto_increment primary key, parent bigint, name varchar(32),
         at datetime(6), key (name), foreign key (parent) references t', greatest(n div 2, 1), ' (id))');
    execute immediate concat(
        'insert into t', n, ' select seq, null, md5(seq), now() - interval seq hour from seq_1_to_200');
end for //
