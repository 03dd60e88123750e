-- 40 values of 15 MB, just under the default packet limit, and 5,000 of 60 KB.
create table files (id int primary key, content longblob);
insert into files select seq, repeat(random_bytes(1000), 15000) from seq_1_to_40;
create table pages (id int primary key, content mediumblob);
insert into pages select seq, repeat(random_bytes(1000), 60) from seq_1_to_5000;
